//! Merges sorted containers into one, holding a chunk of each at a time.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::row::{OwnedRow, RowConverter, Rows, SortField};

use super::parquet::Encoder;
use super::writer::{SORT_OPTIONS, sort};
use super::{Body, Container, ContainerReader, Part};
use crate::catalog::{Column, StoredContainer, TableDefinition};
use crate::ids::{ColumnId, Epoch, Version};
use crate::node::off_runtime;
use crate::{Result, Storage, communal};

struct Input {
    reader: ContainerReader,
    next_chunk: usize,
    columns: Vec<ArrayRef>,
    keys: Rows,
    /// How many of the chunk's rows have been taken.
    taken: usize,
}

impl Input {
    /// False once it has no more rows.
    async fn fill(&mut self, columns: &[Column], key: &[usize], converter: &RowConverter) -> Result<bool> {
        while self.taken == self.keys.num_rows() && self.next_chunk < self.reader.chunks().len() {
            self.columns = self.reader.read(self.next_chunk, columns).await?;
            if self.reader.is_in_depot().is_none() {
                self.columns = sort(key, vec![std::mem::take(&mut self.columns)])?;
            }
            self.keys =
                converter.convert_columns(&key.iter().map(|&place| self.columns[place].clone()).collect::<Vec<_>>())?;
            (self.next_chunk, self.taken) = (self.next_chunk + 1, 0);
        }
        Ok(self.taken < self.keys.num_rows())
    }

    fn last_key(&self) -> OwnedRow {
        self.keys.row(self.keys.num_rows() - 1).owned()
    }

    fn take_through(&mut self, bound: &OwnedRow) -> Vec<ArrayRef> {
        let rest = self.taken..self.keys.num_rows();
        // An input that ends at the bound is taken whole, so that the merge moves on even if it is not sorted.
        let count = if self.last_key() == *bound {
            rest.len()
        } else {
            rest.take_while(|&row| self.keys.row(row) <= bound.row()).count()
        };
        self.taken += count;
        self.columns.iter().map(|column| column.slice(self.taken - count, count)).collect()
    }
}

/// Writes the rows of containers of one shard, less those deleted at or before `ahm`. `None` if none is left.
/// `begun` is the version of a catalog that the caller holds.
pub(crate) async fn merge(
    storage: &Storage,
    table: &TableDefinition,
    sources: &[&StoredContainer],
    ahm: Epoch,
    begun: Version,
) -> Result<Option<Arc<Container>>> {
    // Deleted rows may be older than a column's NOT NULL.
    let mut columns: Vec<_> = table.columns.iter().map(|column| Column { not_null: false, ..column.clone() }).collect();
    columns.push(Column::hidden(ColumnId::ROW, ""));
    // No one can ask for an epoch before the AHM.
    if sources.iter().any(|source| source.epochs.1 > ahm) {
        columns.push(Column::hidden(ColumnId::EPOCH, ""));
    }
    let key = table.positions(&table.superprojection.order_by);
    let field = |&place: &usize| SortField::new_with_options(columns[place].sql_type.arrow(), SORT_OPTIONS);
    // With no key, any order will do, and the ids give one.
    let key = if key.is_empty() { vec![table.columns.len()] } else { key };
    let converter = RowConverter::new(key.iter().map(field).collect())?;

    let mut inputs = Vec::new();
    for part in Part::combine(sources.iter().map(|source| Part::less_deleted(source, ahm)), &columns)? {
        let reader = ContainerReader::open(&storage.containers, part).await?;
        inputs.push(Input { reader, next_chunk: 0, columns: Vec::new(), keys: converter.empty_rows(0, 0), taken: 0 });
    }
    let mut encoder = Encoder::new(&columns)?;
    loop {
        for mut input in std::mem::take(&mut inputs) {
            if input.fill(&columns, &key, &converter).await? {
                inputs.push(input);
            }
        }
        // No row that is still unread comes before this.
        let Some(bound) = inputs.iter().map(Input::last_key).min() else { break };
        let (pieces, key) = (inputs.iter_mut().map(|input| input.take_through(&bound)).collect(), key.clone());
        encoder = off_runtime(move || encoder.push(&sort(&key, pieces)?).map(|_| encoder)).await?;
    }
    if encoder.row_count() == 0 {
        return Ok(None);
    }

    let (id, shard, row_count) = (storage.ids.storage(), sources[0].container.shard, encoder.row_count());
    let (file, bytes, index) = off_runtime(move || encoder.finish(id, begun)).await?;
    communal::create(&storage.containers.store, &file.path(), bytes).await?;
    Ok(Some(Arc::new(Container {
        id,
        shard,
        row_count,
        first_row: None,
        body: Body::File(file),
        bounds: index.bounds(),
    })))
}
