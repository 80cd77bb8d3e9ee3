//! The aggregate that collects rows. Its state and its result are a list of each group's rows, in
//! the order of their arrival.
//!
//! Its first argument says whether a row passes `FILTER`, and the others are the row's columns.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, ListArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::prep_null_mask_filter;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
};
use datafusion::scalar::ScalarValue;

use super::chunks::{Chunks, list_offsets};
use super::lists::{list_type, lists_of, rows_of, used_rows};

pub static COLLECT: LazyLock<Arc<AggregateUDF>> = LazyLock::new(|| {
    Arc::new(AggregateUDF::new_from_impl(Collect {
        signature: Signature::variadic_any(Volatility::Immutable),
    }))
});

#[derive(Debug, PartialEq, Eq, Hash)]
struct Collect {
    signature: Signature,
}

impl AggregateUDFImpl for Collect {
    fn name(&self) -> &str {
        "collect"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arg_types: &[DataType]) -> Result<DataType> {
        Ok(list_type(&arg_types[1..]))
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let name = format!("{}[rows]", args.name);
        let data_type = args.return_field.data_type().clone();
        Ok(vec![Arc::new(Field::new(name, data_type, true))])
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(OneGroup {
            rows: Chunks::for_lists(args.return_field.data_type())?,
        }))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(ManyGroups {
            rows: Chunks::for_lists(args.return_field.data_type())?,
            groups: Vec::new(),
            group_count: 0,
        }))
    }
}

/// Marks the rows that are to be collected. The result has no NULLs.
fn passing(args: &[ArrayRef], filter: Option<&BooleanArray>) -> BooleanArray {
    let mut passes = args[0].as_boolean().clone();
    if let Some(filter) = filter {
        let nulls = NullBuffer::union(passes.nulls(), filter.nulls());
        passes = BooleanArray::new(passes.values() & filter.values(), nulls);
    }
    if passes.nulls().is_some() {
        passes = prep_null_mask_filter(&passes);
    }
    passes
}

fn passing_rows(args: &[ArrayRef], passes: &BooleanArray) -> Result<StructArray> {
    let rows = arrow::compute::filter(&rows_of(&args[1..])?, passes)?;
    Ok(rows.as_struct().clone())
}

#[derive(Debug)]
struct OneGroup {
    rows: Chunks,
}

impl Accumulator for OneGroup {
    fn update_batch(&mut self, args: &[ArrayRef]) -> Result<()> {
        let rows = passing_rows(args, &passing(args, None))?;
        self.rows.push(&rows)?;
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.rows.push(&used_rows(states[0].as_list()))?;
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let rows = self.rows.concatenated()?;
        let list = lists_of(OffsetBuffer::from_lengths([rows.len()]), Arc::new(rows));
        Ok(ScalarValue::List(Arc::new(list)))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.rows.memory_bytes()
    }
}

struct ManyGroups {
    rows: Chunks,
    /// This has the group of each of the rows.
    groups: Vec<u32>,
    group_count: usize,
}

impl ManyGroups {
    fn push_lists(&mut self, lists: &ListArray, groups: &[usize]) -> Result<()> {
        self.rows.push(&used_rows(lists))?;
        for (length, &group) in lists.offsets().lengths().zip(groups) {
            self.groups.resize(self.groups.len() + length, group as u32);
        }
        Ok(())
    }
}

impl GroupsAccumulator for ManyGroups {
    fn update_batch(
        &mut self,
        args: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.group_count = group_count;
        let passes = passing(args, filter);
        self.rows.push(&passing_rows(args, &passes)?)?;
        for (start, end) in passes.values().set_slices() {
            let passed = groups[start..end].iter().map(|&group| group as u32);
            self.groups.extend(passed);
        }
        Ok(())
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        self.group_count = group_count;
        self.push_lists(states[0].as_list(), groups)?;
        Ok(())
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let groups = std::mem::take(&mut self.groups);
        let offsets = list_offsets(&groups, self.group_count);
        let rows = self.rows.take_by_group(&groups, &offsets)?;
        let lists = lists_of(offsets, Arc::new(rows));
        let emitted_count = match emit_to {
            EmitTo::All => self.group_count,
            EmitTo::First(count) => count,
        };
        self.group_count -= emitted_count;
        let kept = lists.slice(emitted_count, self.group_count);
        self.push_lists(&kept, &Vec::from_iter(0..self.group_count))?;
        Ok(Arc::new(lists.slice(0, emitted_count)))
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.evaluate(emit_to)?])
    }

    fn convert_to_state(
        &self,
        args: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let passes = passing(args, filter);
        let offsets = OffsetBuffer::from_lengths(passes.values().iter().map(usize::from));
        let rows = passing_rows(args, &passes)?;
        Ok(vec![Arc::new(lists_of(offsets, Arc::new(rows)))])
    }

    fn size(&self) -> usize {
        self.rows.memory_bytes() + self.groups.capacity() * size_of::<u32>()
    }
}
