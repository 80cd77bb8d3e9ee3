//! Keeps the value of one row of each group, whatever its type. DataFusion's `first_value` would
//! make an accumulator for each group.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt32Array, new_null_array};
use arrow::compute::{interleave, take};
use arrow::datatypes::{DataType, Field, FieldRef};
use covey_storage::container::compact;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
};
use datafusion::scalar::ScalarValue;

/// The value may be NULL. The state is the value, and whether there has been a row.
pub static ANY_VALUE: LazyLock<Arc<AggregateUDF>> = LazyLock::new(|| {
    let signature = Signature::any(1, Volatility::Immutable);
    Arc::new(AggregateUDF::new_from_impl(AnyValue(signature)))
});

#[derive(Debug, PartialEq, Eq, Hash)]
struct AnyValue(Signature);

impl AggregateUDFImpl for AnyValue {
    fn name(&self) -> &str {
        "any_value"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[0].clone())
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let value = Field::new(
            format!("{}[value]", args.name),
            args.return_type().clone(),
            true,
        );
        let has_row = Field::new(format!("{}[has_row]", args.name), DataType::Boolean, true);
        Ok(vec![Arc::new(value), Arc::new(has_row)])
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(OneGroup(Examples::new(args.return_type()))))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Examples::new(args.return_type())))
    }
}

/// The place of a group that has had no row. The first chunk has one NULL.
const NO_ROW: (usize, usize) = (0, 0);

#[derive(Debug)]
struct Examples {
    chunks: Vec<ArrayRef>,
    chunk_bytes: usize,
    /// The chunk and the index of each group's value.
    places: Vec<(usize, usize)>,
}

impl Examples {
    fn new(data_type: &DataType) -> Self {
        Self {
            chunks: vec![new_null_array(data_type, 1)],
            chunk_bytes: 0,
            places: Vec::new(),
        }
    }

    /// Copies the values at these places to a chunk of their own.
    fn gather(&self, places: &[(usize, usize)]) -> Result<ArrayRef> {
        let chunks: Vec<_> = self.chunks.iter().map(AsRef::as_ref).collect();
        Ok(interleave(&chunks, places)?)
    }

    fn add_chunk(&mut self, values: ArrayRef) {
        let chunk = compact(values);
        self.chunk_bytes += chunk.get_array_memory_size();
        self.chunks.push(chunk);
    }

    /// Frees the values of the groups that have been emitted.
    fn keep_only_placed(&mut self) -> Result<()> {
        let kept = self.gather(&self.places)?;
        self.chunks.truncate(1);
        self.chunk_bytes = 0;
        self.add_chunk(kept);
        for (index, place) in self.places.iter_mut().enumerate() {
            if *place != NO_ROW {
                *place = (1, index);
            }
        }
        Ok(())
    }
}

impl GroupsAccumulator for Examples {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.places.resize(group_count, NO_ROW);
        let mut first_rows = Vec::new();
        for (row, &group) in groups.iter().enumerate() {
            if self.places[group] == NO_ROW
                && filter.is_none_or(|filter| filter.is_valid(row) && filter.value(row))
            {
                self.places[group] = (self.chunks.len(), first_rows.len());
                first_rows.push(row as u32);
            }
        }
        if !first_rows.is_empty() {
            self.add_chunk(take(&values[0], &UInt32Array::from(first_rows), None)?);
        }
        Ok(())
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        self.update_batch(states, groups, Some(states[1].as_boolean()), group_count)
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        Ok(self.state(emit_to)?.swap_remove(0))
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        let places = emit_to.take_needed(&mut self.places);
        let values = self.gather(&places)?;
        self.keep_only_placed()?;
        let have_rows = places.iter().map(|&place| Some(place != NO_ROW));
        Ok(vec![values, Arc::new(have_rows.collect::<BooleanArray>())])
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let have_rows = match filter {
            Some(filter) => filter.clone(),
            None => BooleanArray::from(vec![true; values[0].len()]),
        };
        Ok(vec![values[0].clone(), Arc::new(have_rows)])
    }

    fn size(&self) -> usize {
        self.places.capacity() * size_of::<(usize, usize)>() + self.chunk_bytes
    }
}

#[derive(Debug)]
struct OneGroup(Examples);

impl OneGroup {
    fn place(&self) -> (usize, usize) {
        self.0.places.first().copied().unwrap_or(NO_ROW)
    }
}

impl Accumulator for OneGroup {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let first_row = &[0][..values[0].len().min(1)];
        self.0.update_batch(values, first_row, None, 1)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.0.merge_batch(states, &vec![0; states[0].len()], 1)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let (chunk, index) = self.place();
        ScalarValue::try_from_array(&self.0.chunks[chunk], index)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?, (self.place() != NO_ROW).into()])
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.0.size()
    }
}
