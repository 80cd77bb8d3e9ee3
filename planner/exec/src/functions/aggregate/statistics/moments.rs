//! Makes an aggregate of a kind of moments. Its state and its result are the moments themselves.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewBuilder, BooleanArray};
use arrow::datatypes::{DataType, Field, FieldRef};
use covey_sql::error::{Error, Result};
use datafusion::error::Result as FusionResult;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
};
use datafusion::scalar::ScalarValue;

/// What some rows add up to. The default is that of no rows.
pub(super) trait Moments: Clone + Debug + Default + Send + Sync + 'static {
    const NAME: &str;
    /// The size of the encoded form, or its usual size if that varies.
    const SIZE_BYTES: usize;
    /// Takes a row out again, if that leaves no trace of it.
    const RETRACT: Option<fn(&mut Self, Self::Row)> = None;
    type Row;

    /// Lists the rows, with `None` for a row in which an argument is NULL.
    fn rows(args: &[ArrayRef]) -> impl Iterator<Item = Option<Self::Row>>;
    fn add(&mut self, row: Self::Row);
    fn merge(&mut self, other: &Self);
    fn encode(&self, out: &mut Vec<u8>);
    fn decode(bytes: &[u8]) -> Result<Self>;

    /// Adds all the rows to the moments of their groups, if there is a quick way. It says whether
    /// it did.
    fn try_add_all(_groups: &mut [Self], _args: &[ArrayRef], _group_of_row: &[usize]) -> bool {
        false
    }

    /// Measures the memory that the moments hold beyond their own size.
    fn heap_bytes(&self) -> usize {
        0
    }

    /// Makes the accumulator for `DISTINCT`. The default needs an encoded form of one size.
    fn distinct_accumulator() -> Box<dyn Accumulator> {
        Box::new(Distinct::<Self>::default())
    }

    fn groups_accumulator() -> Box<dyn GroupsAccumulator> {
        Box::new(ManyGroups::<Self>::default())
    }
}

/// Splits encoded moments into their words.
pub(super) fn words<const COUNT: usize, const BYTES: usize>(
    bytes: &[u8],
) -> Result<[[u8; BYTES]; COUNT]> {
    let (words, _) = bytes.as_chunks::<BYTES>();
    words
        .try_into()
        .map_err(|_| Error::bug("moments have the wrong size"))
}

pub(super) fn aggregate_of<M: Moments>() -> Arc<AggregateUDF> {
    Arc::new(AggregateUDF::new_from_impl(MomentsAggregate {
        name: M::NAME,
        signature: Signature::variadic_any(Volatility::Immutable),
        for_one_group: one_group::<M>,
        for_distinct_rows: M::distinct_accumulator,
        for_many_groups: M::groups_accumulator,
    }))
}

pub(super) fn one_group<M: Moments>() -> Box<dyn Accumulator> {
    Box::new(OneGroup::<M>::default())
}

#[derive(Debug)]
struct MomentsAggregate {
    name: &'static str,
    signature: Signature,
    for_one_group: fn() -> Box<dyn Accumulator>,
    for_distinct_rows: fn() -> Box<dyn Accumulator>,
    for_many_groups: fn() -> Box<dyn GroupsAccumulator>,
}

impl PartialEq for MomentsAggregate {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for MomentsAggregate {}

impl Hash for MomentsAggregate {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl AggregateUDFImpl for MomentsAggregate {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> FusionResult<DataType> {
        Ok(DataType::BinaryView)
    }

    /// Gives the result for a window's empty frame.
    fn default_value(&self, _: &DataType) -> FusionResult<ScalarValue> {
        (self.for_one_group)().evaluate()
    }

    fn state_fields(&self, args: StateFieldsArgs) -> FusionResult<Vec<FieldRef>> {
        Ok(vec![Arc::new(Field::new(
            format!("{}[moments]", args.name),
            DataType::BinaryView,
            true,
        ))])
    }

    fn accumulator(&self, args: AccumulatorArgs) -> FusionResult<Box<dyn Accumulator>> {
        if args.is_distinct {
            Ok((self.for_distinct_rows)())
        } else {
            Ok((self.for_one_group)())
        }
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs) -> bool {
        !args.is_distinct
    }

    fn create_groups_accumulator(
        &self,
        _: AccumulatorArgs,
    ) -> FusionResult<Box<dyn GroupsAccumulator>> {
        Ok((self.for_many_groups)())
    }
}

fn encoded<M: Moments>(moments: &M) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(M::SIZE_BYTES);
    moments.encode(&mut bytes);
    bytes
}

pub(super) fn column<M: Moments>(all: impl Iterator<Item = M>) -> ArrayRef {
    let mut builder = BinaryViewBuilder::new();
    let mut bytes = Vec::with_capacity(M::SIZE_BYTES);
    for moments in all {
        bytes.clear();
        moments.encode(&mut bytes);
        builder.append_value(&bytes);
    }
    Arc::new(builder.finish())
}

fn of_row<M: Moments>(row: M::Row) -> M {
    let mut moments = M::default();
    moments.add(row);
    moments
}

/// Lists the rows, with `None` for each that has a NULL or does not pass the filter.
fn counted_rows<M: Moments>(
    args: &[ArrayRef],
    filter: Option<&BooleanArray>,
) -> impl Iterator<Item = Option<M::Row>> {
    M::rows(args)
        .enumerate()
        .map(move |(index, row)| match filter {
            Some(filter) if filter.is_null(index) || !filter.value(index) => None,
            _ => row,
        })
}

#[derive(Debug, Default)]
struct OneGroup<M> {
    moments: M,
}

impl<M: Moments> Accumulator for OneGroup<M> {
    fn update_batch(&mut self, args: &[ArrayRef]) -> FusionResult<()> {
        for row in M::rows(args).flatten() {
            self.moments.add(row);
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        M::RETRACT.is_some()
    }

    fn retract_batch(&mut self, args: &[ArrayRef]) -> FusionResult<()> {
        let retract = M::RETRACT.ok_or_else(|| Error::bug("a row cannot leave inexact moments"))?;
        for row in M::rows(args).flatten() {
            retract(&mut self.moments, row);
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> FusionResult<()> {
        for bytes in states[0].as_binary_view().iter().flatten() {
            self.moments.merge(&M::decode(bytes)?);
        }
        Ok(())
    }

    fn evaluate(&mut self) -> FusionResult<ScalarValue> {
        Ok(ScalarValue::BinaryView(Some(encoded(&self.moments))))
    }

    fn state(&mut self) -> FusionResult<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.moments.heap_bytes()
    }
}

/// Keeps the moments of each different row apart until the end. Its state is all of them, one after
/// another.
#[derive(Debug, Default)]
struct Distinct<M> {
    rows: BTreeSet<Vec<u8>>,
    kind: PhantomData<M>,
}

impl<M: Moments> Accumulator for Distinct<M> {
    fn update_batch(&mut self, args: &[ArrayRef]) -> FusionResult<()> {
        for row in M::rows(args).flatten() {
            self.rows.insert(encoded(&of_row::<M>(row)));
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> FusionResult<()> {
        for state in states[0].as_binary_view().iter().flatten() {
            self.rows.extend(state.chunks(M::SIZE_BYTES).map(Vec::from));
        }
        Ok(())
    }

    fn evaluate(&mut self) -> FusionResult<ScalarValue> {
        let mut all = OneGroup::<M>::default();
        for row in &self.rows {
            all.moments.merge(&M::decode(row)?);
        }
        all.evaluate()
    }

    fn state(&mut self) -> FusionResult<Vec<ScalarValue>> {
        Ok(vec![ScalarValue::BinaryView(Some(
            self.rows.iter().flatten().copied().collect(),
        ))])
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.rows.len() * (M::SIZE_BYTES + size_of::<Vec<u8>>())
    }
}

#[derive(Default)]
pub(super) struct ManyGroups<M> {
    groups: Vec<M>,
    /// The groups hold this much memory in all, beyond their own size.
    heap_bytes: usize,
}

impl<M: Moments> ManyGroups<M> {
    /// Takes out the moments of some of the groups, of which there are `group_count` in all.
    pub(super) fn take(&mut self, emit_to: EmitTo, group_count: usize) -> Vec<M> {
        self.groups.resize(group_count, M::default());
        let emitted = emit_to.take_needed(&mut self.groups);
        self.heap_bytes -= emitted.iter().map(M::heap_bytes).sum::<usize>();
        emitted
    }

    #[inline]
    fn change(&mut self, group: usize, apply: impl FnOnce(&mut M)) {
        let moments = &mut self.groups[group];
        self.heap_bytes -= moments.heap_bytes();
        apply(moments);
        self.heap_bytes += moments.heap_bytes();
    }
}

impl<M: Moments> GroupsAccumulator for ManyGroups<M> {
    fn update_batch(
        &mut self,
        args: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> FusionResult<()> {
        self.groups.resize(group_count, M::default());
        if filter.is_none() && M::try_add_all(&mut self.groups, args, groups) {
            return Ok(());
        }
        for (row, &group) in counted_rows::<M>(args, filter).zip(groups) {
            if let Some(row) = row {
                self.change(group, |moments| moments.add(row));
            }
        }
        Ok(())
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> FusionResult<()> {
        self.groups.resize(group_count, M::default());
        for (state, &group) in states[0].as_binary_view().iter().zip(groups) {
            if let Some(bytes) = state {
                let other = M::decode(bytes)?;
                self.change(group, |moments| moments.merge(&other));
            }
        }
        Ok(())
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> FusionResult<ArrayRef> {
        let emitted = self.take(emit_to, self.groups.len());
        Ok(column(emitted.into_iter()))
    }

    fn state(&mut self, emit_to: EmitTo) -> FusionResult<Vec<ArrayRef>> {
        Ok(vec![self.evaluate(emit_to)?])
    }

    fn convert_to_state(
        &self,
        args: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> FusionResult<Vec<ArrayRef>> {
        let rows = counted_rows::<M>(args, filter);
        let states = rows.map(|row| row.map(of_row::<M>).unwrap_or_default());
        Ok(vec![column(states)])
    }

    fn size(&self) -> usize {
        self.groups.capacity() * size_of::<M>() + self.heap_bytes
    }
}
