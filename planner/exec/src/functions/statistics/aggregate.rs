//! Makes an aggregate of a kind of moments. Its state and its result are the moments themselves.

use std::collections::BTreeSet;
use std::fmt::Debug;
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
pub(super) trait Moments: Copy + Debug + Default + Send + Sync + 'static {
    const NAME: &str;
    /// Of the encoded form.
    const SIZE_BYTES: usize;
    /// Takes a row out again, if that leaves no trace of it.
    const RETRACT: Option<fn(&mut Self, Self::Row)> = None;
    type Row;

    /// `None` for a row in which an argument is NULL.
    fn rows(args: &[ArrayRef]) -> impl Iterator<Item = Option<Self::Row>>;
    fn add(&mut self, row: Self::Row);
    fn merge(&mut self, other: &Self);
    fn encode(&self, out: &mut Vec<u8>);
    fn decode(bytes: &[u8]) -> Result<Self>;
}

pub(super) fn words<const COUNT: usize, const BYTES: usize>(
    bytes: &[u8],
) -> Result<[[u8; BYTES]; COUNT]> {
    bytes
        .as_chunks::<BYTES>()
        .0
        .try_into()
        .map_err(|_| Error::bug("moments have the wrong size"))
}

pub(super) fn of<M: Moments>() -> Arc<AggregateUDF> {
    Arc::new(AggregateUDF::new_from_impl(Function {
        name: M::NAME,
        signature: Signature::variadic_any(Volatility::Immutable),
        for_one_group: |is_distinct| match is_distinct {
            true => Box::new(Distinct::<M>::default()),
            false => Box::new(OneGroup::<M>::default()),
        },
        for_many_groups: || Box::new(ManyGroups::<M>::default()),
    }))
}

#[derive(Debug)]
struct Function {
    name: &'static str,
    signature: Signature,
    for_one_group: fn(bool) -> Box<dyn Accumulator>,
    for_many_groups: fn() -> Box<dyn GroupsAccumulator>,
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Function {}

impl std::hash::Hash for Function {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl AggregateUDFImpl for Function {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> FusionResult<DataType> {
        Ok(DataType::BinaryView)
    }

    /// A window's empty frame gives this.
    fn default_value(&self, _: &DataType) -> FusionResult<ScalarValue> {
        (self.for_one_group)(false).evaluate()
    }

    fn state_fields(&self, args: StateFieldsArgs) -> FusionResult<Vec<FieldRef>> {
        Ok(vec![Arc::new(Field::new(
            format!("{}[moments]", args.name),
            DataType::BinaryView,
            true,
        ))])
    }

    fn accumulator(&self, args: AccumulatorArgs) -> FusionResult<Box<dyn Accumulator>> {
        Ok((self.for_one_group)(args.is_distinct))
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

fn column<M: Moments>(all: impl Iterator<Item = M>) -> ArrayRef {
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

fn wanted_rows<M: Moments>(
    args: &[ArrayRef],
    filter: Option<&BooleanArray>,
) -> impl Iterator<Item = Option<M::Row>> {
    let passes =
        move |place| filter.is_none_or(|filter| filter.is_valid(place) && filter.value(place));
    M::rows(args)
        .enumerate()
        .map(move |(place, row)| row.filter(|_| passes(place)))
}

#[derive(Debug, Default)]
struct OneGroup<M>(M);

impl<M: Moments> Accumulator for OneGroup<M> {
    fn update_batch(&mut self, args: &[ArrayRef]) -> FusionResult<()> {
        for row in M::rows(args).flatten() {
            self.0.add(row);
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        M::RETRACT.is_some()
    }

    fn retract_batch(&mut self, args: &[ArrayRef]) -> FusionResult<()> {
        let retract = M::RETRACT.ok_or_else(|| Error::bug("a row cannot leave inexact moments"))?;
        for row in M::rows(args).flatten() {
            retract(&mut self.0, row);
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> FusionResult<()> {
        for bytes in states[0].as_binary_view().iter().flatten() {
            self.0.merge(&M::decode(bytes)?);
        }
        Ok(())
    }

    fn evaluate(&mut self) -> FusionResult<ScalarValue> {
        Ok(ScalarValue::BinaryView(Some(encoded(&self.0))))
    }

    fn state(&mut self) -> FusionResult<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn size(&self) -> usize {
        size_of::<Self>()
    }
}

/// Keeps the moments of each different row apart until the end. Its state is all of them in a row.
#[derive(Debug, Default)]
struct Distinct<M> {
    rows: BTreeSet<Vec<u8>>,
    kind: std::marker::PhantomData<M>,
}

impl<M: Moments> Accumulator for Distinct<M> {
    fn update_batch(&mut self, args: &[ArrayRef]) -> FusionResult<()> {
        self.rows.extend(
            M::rows(args)
                .flatten()
                .map(|row| encoded(&of_row::<M>(row))),
        );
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
            all.0.merge(&M::decode(row)?);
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
struct ManyGroups<M>(Vec<M>);

impl<M: Moments> GroupsAccumulator for ManyGroups<M> {
    fn update_batch(
        &mut self,
        args: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> FusionResult<()> {
        self.0.resize(group_count, M::default());
        for (row, &group) in wanted_rows::<M>(args, filter).zip(groups) {
            if let Some(row) = row {
                self.0[group].add(row);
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
        self.0.resize(group_count, M::default());
        for (state, &group) in states[0].as_binary_view().iter().zip(groups) {
            if let Some(bytes) = state {
                self.0[group].merge(&M::decode(bytes)?);
            }
        }
        Ok(())
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> FusionResult<ArrayRef> {
        Ok(column(emit_to.take_needed(&mut self.0).into_iter()))
    }

    fn state(&mut self, emit_to: EmitTo) -> FusionResult<Vec<ArrayRef>> {
        Ok(vec![self.evaluate(emit_to)?])
    }

    fn convert_to_state(
        &self,
        args: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> FusionResult<Vec<ArrayRef>> {
        Ok(vec![column(
            wanted_rows::<M>(args, filter).map(|row| row.map(of_row::<M>).unwrap_or_default()),
        )])
    }

    fn size(&self) -> usize {
        self.0.capacity() * size_of::<M>()
    }
}
