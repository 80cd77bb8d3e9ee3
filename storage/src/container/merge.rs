//! Merges sorted containers into one for each shard, holding a chunk of each at a time.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, UInt32Array};
use arrow::compute::take_arrays;
use arrow::datatypes::Int64Type;
use arrow::row::{OwnedRow, RowConverter, Rows, SortField};
use itertools::Itertools;

use super::parquet::Encoder;
use super::writer::{SORT_OPTIONS, sort};
use super::{Body, Container, ContainerReader, Part};
use crate::catalog::{Catalog, Cluster, Column, Output, StoredContainer, TableDefinition};
use crate::ids::{ColumnId, Epoch, ShardId};
use crate::node::off_runtime;
use crate::shards::hash_rows;
use crate::values::RowSet;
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

/// Encodes sorted rows, each with the others of its shard.
struct Outputs {
    columns: Vec<Column>,
    cluster: Arc<Cluster>,
    home: ShardId,
    /// The places of the hashed columns, if rows may belong to other shards than `home`.
    hashed: Option<Vec<usize>>,
    row_id_place: usize,
    by_shard: BTreeMap<ShardId, (Encoder, RowSet)>,
}

impl Outputs {
    fn push(&mut self, rows: &[ArrayRef]) -> Result<()> {
        let Some(hashed) = &self.hashed else { return self.output(self.home)?.0.push(rows).map(drop) };
        let hashes = hash_rows(&hashed.iter().map(|&place| rows[place].clone()).collect_vec())?;
        for (shard, own) in hashes.into_iter().map(|hash| self.cluster.shard_of(hash)).zip(0_u32..).into_group_map() {
            let own = take_arrays(rows, &UInt32Array::from(own), None)?;
            let ids = own[self.row_id_place].as_primitive::<Int64Type>().values();
            let (encoder, share) = self.output(shard)?;
            share.0.extend(ids.iter().map(|id| id.cast_unsigned()));
            encoder.push(&own)?;
        }
        Ok(())
    }

    fn output(&mut self, shard: ShardId) -> Result<&mut (Encoder, RowSet)> {
        Ok(match self.by_shard.entry(shard) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert((Encoder::new(&self.columns)?, RowSet::default())),
        })
    }
}

/// Writes the rows of containers with one home and partition, less those deleted at or before `ahm`. The caller holds `catalog`.
pub(crate) async fn merge(
    storage: &Storage,
    table: &TableDefinition,
    sources: &[&StoredContainer],
    ahm: Epoch,
    catalog: &Catalog,
) -> Result<Vec<Output>> {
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
    let cluster = catalog.cluster();
    let mut outputs = Outputs {
        columns: columns.clone(),
        cluster: cluster.clone(),
        home: cluster.home_of(sources[0].container.shard),
        hashed: table.hashed_positions().filter(|_| sources.iter().any(|each| cluster.straddles(each.container.shard))),
        row_id_place: table.columns.len(),
        by_shard: BTreeMap::new(),
    };
    loop {
        for mut input in std::mem::take(&mut inputs) {
            if input.fill(&columns, &key, &converter).await? {
                inputs.push(input);
            }
        }
        // No row that is still unread comes before this.
        let Some(bound) = inputs.iter().map(Input::last_key).min() else { break };
        let (pieces, key) = (inputs.iter_mut().map(|input| input.take_through(&bound)).collect(), key.clone());
        outputs = off_runtime(move || outputs.push(&sort(&key, pieces)?).map(|()| outputs)).await?;
    }

    let (is_split, begun, mut written) = (outputs.by_shard.len() > 1, catalog.version(), Vec::new());
    for (shard, (encoder, share)) in outputs.by_shard {
        let (id, row_count) = (storage.ids.storage(), encoder.row_count());
        let (file, bytes, index) = off_runtime(move || encoder.finish(id, begun)).await?;
        communal::upload(&storage.containers.store, &file.path(), bytes.clone()).await?;
        if let Err(error) = storage.containers.keep_merged(file, bytes).await {
            tracing::warn!("a merged container stays out of the depot: {error}");
        }
        let bounds = sources[0].container.slice().bounded(index.bounds());
        let container = Container { id, shard, row_count, first_row: None, body: Body::File(file), bounds };
        written.push(Output { container: Arc::new(container), share: is_split.then(|| Arc::new(share)) });
    }
    Ok(written)
}
