//! `COPY`, in and out.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::Schema;
use bytes::Bytes;
use covey_storage::catalog::Table;
use datafusion::common::DFSchema;
use datafusion::physical_expr::PhysicalExpr;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use super::{CopyEncoder, Outcome, Session};
use crate::bind::{RowRules, places_of};
use crate::copy::{Decoded, Format, decode};
use crate::error::Result;
use crate::plan::expr::physical;
use crate::sql::{Copy, CopySubject};

pub struct CopyIn {
    places: Vec<usize>,
    format: Format,
    filler: Filler,
}

impl CopyIn {
    pub fn column_count(&self) -> usize {
        self.places.len()
    }
}

/// Makes whole rows of those that were read.
struct Filler {
    table: Arc<Table>,
    sources: Vec<Source>,
    rules: RowRules,
}

enum Source {
    Field(usize),
    Default(Arc<dyn PhysicalExpr>),
}

impl Filler {
    fn fill(&self, Decoded { fields, lines }: Decoded) -> Result<Vec<ArrayRef>> {
        let bare = RecordBatch::try_new_with_options(
            Arc::new(Schema::empty()),
            Vec::new(),
            &RecordBatchOptions::new().with_row_count(Some(lines.len())),
        )?;
        let values = |source: &Source| match source {
            Source::Field(position) => Ok(fields[*position].clone()),
            Source::Default(default) => Ok(default.evaluate(&bare)?.into_array(lines.len())?),
        };
        let columns: Vec<_> = self.sources.iter().map(values).collect::<Result<_>>()?;
        match self.rules.first_breach(&columns)? {
            Some((row, error)) => Err(error.with_context(format!("COPY {}, line {}", self.table.name, lines[row]))),
            None => Ok(columns),
        }
    }
}

impl Session {
    pub(super) async fn copy(&mut self, copy: &Copy) -> Result<Outcome> {
        let select = match &copy.subject {
            CopySubject::Table { name, columns } if copy.is_inward => {
                let table = self.with_context(|context| context.table(name))?;
                self.check_writable_table("COPY FROM", &table)?;
                return self.await_data(table, columns, copy).map(|copy| Outcome::CopyIn(Box::new(copy)));
            }
            CopySubject::Table { name, columns } => self.bind(&[], |binder| binder.select_columns(name, columns))?,
            CopySubject::Query(query) => self.bind(&[], |binder| binder.select_statement(query))?,
        };
        let format = Format::new(
            &copy.options,
            &select.columns.iter().map(|column| column.name.as_str()).collect::<Vec<_>>(),
            false,
        )?;
        Ok(Outcome::CopyOut {
            encoder: CopyEncoder::new(format, select.columns, self.style()),
            rows: self.runner()?.rows_for_client(select.query).await?,
        })
    }

    fn await_data(&mut self, table: Arc<Table>, names: &[String], copy: &Copy) -> Result<CopyIn> {
        let columns = &table.definition.columns;
        let places = places_of(&table.name, columns.iter().map(|column| &column.name), names)?;
        let format = Format::new(
            &copy.options,
            &places.iter().map(|&place| columns[place].name.as_str()).collect::<Vec<_>>(),
            true,
        )?;
        let filler = self.bind(&[], |binder| {
            let source = |(place, column)| match places.iter().position(|&own| own == place) {
                Some(position) => Ok(Source::Field(position)),
                None => Ok(Source::Default(physical(&binder.default_of(column)?, &DFSchema::empty())?)),
            };
            Ok(Filler {
                sources: columns.iter().enumerate().map(source).collect::<Result<_>>()?,
                rules: binder.row_rules(&table)?,
                table: table.clone(),
            })
        })?;
        Ok(CopyIn { places, format, filler })
    }

    /// Loads the data of a `COPY … FROM STDIN`, and gives the count of rows.
    pub async fn copy_in(
        &mut self,
        CopyIn { places, format, filler }: CopyIn,
        data: BoxStream<'_, Result<Bytes>>,
    ) -> Result<u64> {
        let (runner, table) = (self.runner()?, filler.table.clone());
        let rows = decode(data, table.clone(), places, format, self.style(), self.engine.parallelism);
        self.add_rows(&runner, &table, rows.and_then(move |rows| std::future::ready(filler.fill(rows))).boxed()).await
    }
}
