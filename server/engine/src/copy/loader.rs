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
use covey_storage::external::{File, Place, Reader};
use covey_storage::ids::Version;
use datafusion::common::DFSchema;
use datafusion::physical_expr::PhysicalExpr;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use super::collect::{Decoded, Layout, Tally, only};
use super::decode::decode;
use super::files::read_file;
use super::format::Kind;
use super::parquet;
use crate::cluster::load;
use crate::engine::Engine;

pub(crate) struct Loader {
    pub(crate) layout: Arc<Layout>,
    /// For each of the table's columns, unless it is copied.
    pub(super) defaults: Vec<Option<Arc<dyn PhysicalExpr>>>,
    pub(super) rules: RowRules,
    /// If so, no other node can do its work.
    pub(super) needs_session: bool,
}

type Rows<'a> = BoxStream<'a, Result<(Arc<Layout>, Decoded)>>;

impl Loader {
    pub(crate) fn new(binder: &mut Binder, layout: Layout) -> Result<Self> {
        let (mut defaults, mut draws) = (Vec::new(), false);
        for (place, column) in layout.table.definition.columns.iter().enumerate() {
            let default = (!layout.places.contains(&place))
                .then(|| binder.default_of(column))
                .transpose()?;
            draws |= default.iter().any(has_effect);
            defaults.push(
                default
                    .map(|default| physical(&default, &DFSchema::empty()))
                    .transpose()?,
            );
        }
        let rules = binder.row_rules(&layout.table)?;
        Ok(Self {
            layout: layout.into(),
            defaults,
            rules,
            needs_session: draws || binder.reads_session(),
        })
    }

    pub(crate) async fn load_stream(
        &self,
        engine: &Arc<Engine>,
        team: &Team,
        begun: Version,
        data: BoxStream<'_, Result<Bytes>>,
    ) -> Result<(Loaded, Tally)> {
        let layout = self.layout.clone();
        let rows = decode(data, layout.clone(), engine.parallelism)
            .map_ok(move |rows| (layout.clone(), rows));
        self.load(engine, team, begun, rows.boxed()).await
    }

    /// They are all in one place.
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
        let place = Place::of(&first.location)?;
        let opened = files
            .iter()
            .map(|file| self.open(&place, file, engine.parallelism))
            .collect::<Vec<_>>();
        self.load(
            engine,
            team,
            begun,
            futures::stream::iter(opened)
                .buffered(1)
                .try_flatten()
                .boxed(),
        )
        .await
    }

    async fn open(&self, place: &Place, file: &File, parallelism: usize) -> Result<Rows<'static>> {
        let layout = Arc::new(Layout {
            file: Some(file.location.clone()),
            ..Layout::clone(&self.layout)
        });
        let reader = Reader::new(place, file)?;
        let rows = match layout.format.kind {
            Kind::Parquet => parquet::read(reader, layout.clone(), parallelism)
                .await?
                .boxed(),
            _ => decode(
                read_file(reader, &layout.format),
                layout.clone(),
                parallelism,
            )
            .boxed(),
        };
        Ok(rows.map_ok(move |rows| (layout.clone(), rows)).boxed())
    }

    async fn load(
        &self,
        engine: &Arc<Engine>,
        team: &Team,
        begun: Version,
        rows: Rows<'_>,
    ) -> Result<(Loaded, Tally)> {
        let mut tally = Tally::default();
        let whole = rows
            .map(|rows| rows.and_then(|(layout, rows)| self.fill(&layout, rows, &mut tally)))
            .boxed();
        let loaded = load(engine, team, &self.layout.table, begun, whole).await?;
        Ok((loaded, tally))
    }

    fn fill(
        &self,
        layout: &Layout,
        Decoded {
            columns,
            lines,
            mut tally,
        }: Decoded,
        total: &mut Tally,
    ) -> Result<Vec<ArrayRef>> {
        let bare = batch(&Arc::new(Schema::empty()), Vec::new(), lines.len())?;
        let mut whole = vec![None; self.defaults.len()];
        layout
            .places
            .iter()
            .zip(columns)
            .for_each(|(&place, values)| whole[place] = Some(values));
        for (values, default) in whole.iter_mut().zip(&self.defaults) {
            if let Some(default) = default {
                *values = Some(default.evaluate(&bare)?.into_array(lines.len())?);
            }
        }
        let (whole, mut are_kept): (Vec<_>, _) = (
            whole.into_iter().flatten().collect(),
            vec![true; lines.len()],
        );
        for (row, error) in self.rules.breaches(&whole)? {
            layout.reject(
                layout.locate(error, lines[row], None, None),
                lines[row],
                &mut tally,
            )?;
            are_kept[row] = false;
        }
        total.add(tally, &layout.format)?;
        self.rules.with_partitions(only(whole, are_kept)?)
    }
}
