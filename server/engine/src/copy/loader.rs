//! Makes whole rows of what was read: adds the defaults, and checks the table's rules.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::Schema;
use bytes::Bytes;
use covey_exec::functions::has_effect;
use covey_exec::operators::batch;
use covey_planner::bind::{Binder, RowRules};
use covey_planner::place::Team;
use covey_planner::plan::expr::physical;
use covey_sql::error::Result;
use covey_storage::container::Loaded;
use covey_storage::external::{File, Reader, Store};
use covey_storage::ids::Version;
use datafusion::common::DFSchema;
use datafusion::physical_expr::PhysicalExpr;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

use super::collector::{Decoded, filter_rows};
use super::decode::decode;
use super::files::read_file;
use super::format::Kind;
use super::layout::Layout;
use super::parquet;
use super::tally::Tally;
use crate::cluster::{Engine, load};

/// Loads the rows of one `COPY … FROM` into its table.
pub(crate) struct Loader {
    pub(crate) layout: Arc<Layout>,
    /// The default of each of the table's columns that is not copied.
    pub(super) defaults: Vec<Option<Arc<dyn PhysicalExpr>>>,
    pub(super) rules: RowRules,
    /// Whether a default or a rule needs the session, so that no other node can do this work.
    pub(super) needs_session: bool,
}

/// Decoded rows, with the layout of the source that they come from.
struct SourceRows {
    layout: Arc<Layout>,
    decoded: Decoded,
}

type Source<'a> = BoxStream<'a, Result<SourceRows>>;

impl Loader {
    pub(crate) fn new(binder: &mut Binder, layout: Layout) -> Result<Self> {
        let mut defaults = Vec::new();
        let mut has_side_effects = false;
        for (position, column) in layout.table.definition.columns.iter().enumerate() {
            if layout.column_positions.contains(&position) {
                defaults.push(None);
                continue;
            }
            let default = binder.default_of(column)?;
            has_side_effects |= has_effect(&default);
            defaults.push(Some(physical(&default, &DFSchema::empty())?));
        }
        let rules = binder.row_rules(&layout.table)?;
        Ok(Self {
            layout: layout.into(),
            defaults,
            rules,
            needs_session: has_side_effects || binder.reads_session(),
        })
    }

    /// Loads the data that a client sends.
    pub(crate) async fn load_stream(
        &self,
        engine: &Arc<Engine>,
        team: &Team,
        begun: Version,
        data: BoxStream<'_, Result<Bytes>>,
    ) -> Result<(Loaded, Tally)> {
        let decoded = decode(data, self.layout.clone(), engine.parallelism).boxed();
        let source = with_layout(decoded, self.layout.clone());
        self.load(engine, team, begun, source).await
    }

    /// Loads files one after another. They must all be on one disk or in one bucket.
    pub(super) async fn load_files(
        &self,
        engine: &Arc<Engine>,
        team: &Team,
        begun: Version,
        files: &[File],
    ) -> Result<(Loaded, Tally)> {
        let Some(first) = files.first() else {
            return Ok(Default::default());
        };
        let store = Store::of(&first.location)?;
        let openings = files
            .iter()
            .map(|file| self.open(&store, file, engine.parallelism))
            .collect_vec();
        let source = futures::stream::iter(openings).buffered(1).try_flatten();
        self.load(engine, team, begun, source.boxed()).await
    }

    async fn open(
        &self,
        store: &Store,
        file: &File,
        parallelism: usize,
    ) -> Result<Source<'static>> {
        let layout = Arc::new(Layout {
            file: Some(file.location.clone()),
            ..Layout::clone(&self.layout)
        });
        let reader = Reader::new(store, file)?;
        let decoded = if layout.format.kind == Kind::Parquet {
            let decoded = parquet::read(reader, layout.clone(), parallelism).await?;
            decoded.boxed()
        } else {
            let data = read_file(reader, &layout.format);
            decode(data, layout.clone(), parallelism).boxed()
        };
        Ok(with_layout(decoded, layout))
    }

    async fn load(
        &self,
        engine: &Arc<Engine>,
        team: &Team,
        begun: Version,
        source: Source<'_>,
    ) -> Result<(Loaded, Tally)> {
        let mut tally = Tally::default();
        let rows = source.map(|rows| self.complete(rows?, &mut tally)).boxed();
        let loaded = load(engine, team, &self.layout.table, begun, rows).await?;
        Ok((loaded, tally))
    }

    /// Gives all of the table's columns for the rows that keep its rules, and then their partitions
    /// if it has any. What is left out is added to `total`.
    fn complete(&self, rows: SourceRows, total: &mut Tally) -> Result<Vec<ArrayRef>> {
        let SourceRows { layout, decoded } = rows;
        let mut tally = decoded.tally;
        let row_count = decoded.lines.len();
        let columns = self.with_defaults(decoded.columns, row_count)?;
        let mut are_kept = vec![true; row_count];
        for (row, error) in self.rules.breaches(&columns)? {
            let line = decoded.lines[row];
            layout.reject(layout.at_line(error, line), line, &mut tally)?;
            are_kept[row] = false;
        }
        total.add(tally, &layout.format)?;
        self.rules.with_partitions(filter_rows(columns, are_kept)?)
    }

    /// Puts the copied columns in the table's order, with defaults for the others.
    fn with_defaults(&self, copied: Vec<ArrayRef>, row_count: usize) -> Result<Vec<ArrayRef>> {
        let mut columns = vec![None; self.defaults.len()];
        for (&position, values) in self.layout.column_positions.iter().zip(copied) {
            columns[position] = Some(values);
        }
        let no_columns = batch(&Arc::new(Schema::empty()), Vec::new(), row_count)?;
        for (column, default) in columns.iter_mut().zip(&self.defaults) {
            if let Some(default) = default {
                *column = Some(default.evaluate(&no_columns)?.into_array(row_count)?);
            }
        }
        Ok(columns.into_iter().flatten().collect())
    }
}

fn with_layout(decoded: BoxStream<'_, Result<Decoded>>, layout: Arc<Layout>) -> Source<'_> {
    let rows = decoded.map_ok(move |decoded| SourceRows {
        layout: layout.clone(),
        decoded,
    });
    rows.boxed()
}
