//! A kernel's arguments, and the loops that kernels share.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, PrimitiveArray, StringViewBuilder, UInt32Array,
};
use arrow::buffer::NullBuffer;
use arrow::compute::take;
use arrow::datatypes::{ArrowPrimitiveType, DataType, Int32Type};
use covey_sql::error::{Error, Result};
use covey_sql::interrupt;
use covey_sql::types::SqlType;
use covey_sql::types::numeric::NumericBuilder;
use covey_storage::values::{Decimal, Numeric};
use datafusion::logical_expr::ColumnarValue;

use super::output::into_array;
use super::values::AnyValue;
use super::{Call, Datum};

/// The arguments of a call, for one or more rows.
pub struct Batch<'a> {
    pub(crate) call: &'a Call,
    /// An argument that is the same for every row has one element.
    pub(crate) args: Vec<ArrayRef>,
    /// The index of each argument's last element.
    last_indices: Vec<usize>,
    pub(crate) row_count: usize,
    /// The type of the array that the kernel must give.
    pub(crate) result: DataType,
}

/// One row of a call's arguments, none of them NULL.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    batch: &'a Batch<'a>,
    row: usize,
}

impl<'a> Row<'a> {
    /// Gives the index of this row's value in an argument's array.
    pub(crate) fn index(self, arg: usize) -> usize {
        self.batch.index(arg, self.row)
    }

    pub(crate) fn get<T: ArrowPrimitiveType>(self, arg: usize) -> T::Native {
        let values = self.batch.args[arg].as_primitive::<T>();
        values.value(self.index(arg))
    }

    pub(crate) fn integer(self, arg: usize) -> i32 {
        self.get::<Int32Type>(arg)
    }

    /// Gives `None` if the call has too few arguments to have this one.
    pub(crate) fn optional_integer(self, arg: usize) -> Option<i32> {
        (arg < self.batch.args.len()).then(|| self.integer(arg))
    }

    pub(crate) fn decimal(self, arg: usize) -> Decimal {
        Decimal::at(&self.batch.args[arg], self.index(arg))
    }

    pub(crate) fn bytes(self, arg: usize) -> &'a [u8] {
        self.batch.args[arg].as_binary_view().value(self.index(arg))
    }

    pub(crate) fn text(self, arg: usize) -> &'a str {
        self.batch.args[arg].as_string_view().value(self.index(arg))
    }
}

fn last_index(arg: &ArrayRef) -> usize {
    arg.len().saturating_sub(1)
}

/// Computes a row unless one of its arguments is NULL. One row may take long, so the work can be
/// stopped before each.
#[inline]
fn compute_row<'a, T>(
    row: Option<Row<'a>>,
    compute: impl FnOnce(Row<'a>) -> Result<Option<T>>,
) -> Result<Option<T>> {
    interrupt::check()?;
    row.map_or(Ok(None), compute)
}

impl<'a> Batch<'a> {
    pub(super) fn new(
        call: &'a Call,
        values: Vec<ColumnarValue>,
        row_count: usize,
        result: DataType,
    ) -> Result<Self> {
        let mut args = Vec::with_capacity(values.len());
        for value in values {
            args.push(match value {
                ColumnarValue::Array(array) => array,
                ColumnarValue::Scalar(scalar) => scalar.to_array()?,
            });
        }
        Ok(Self {
            call,
            last_indices: args.iter().map(last_index).collect(),
            args,
            row_count,
            result,
        })
    }

    /// Makes the batch for one step of a kernel that works in several.
    pub(crate) fn step(&self, arg: ArrayRef, result: DataType) -> Self {
        Self {
            call: self.call,
            last_indices: vec![last_index(&arg)],
            args: vec![arg],
            row_count: self.row_count,
            result,
        }
    }

    /// Gives the index of a row's value in an argument's array.
    #[inline]
    pub(crate) fn index(&self, arg: usize, row: usize) -> usize {
        row.min(self.last_indices[arg])
    }

    pub(crate) fn value(&self, arg: usize, row: usize) -> AnyValue<'_> {
        AnyValue {
            column: &self.args[arg],
            index: self.index(arg, row),
            sql_type: self.call.argument_types()[arg],
        }
    }

    /// Gives an argument with a value for every row, even if it is a constant.
    pub(crate) fn column(&self, arg: usize) -> Result<ArrayRef> {
        let values = &self.args[arg];
        if values.len() == self.row_count {
            return Ok(values.clone());
        }
        Ok(take(
            values,
            &UInt32Array::from_value(0, self.row_count),
            None,
        )?)
    }

    /// Gives a row from which to read the arguments that are constants.
    pub(crate) fn first_row(&self) -> Row<'_> {
        Row {
            batch: self,
            row: 0,
        }
    }

    /// Marks the rows in which some argument is NULL.
    pub(crate) fn nulls(&self) -> Option<NullBuffer> {
        let mut nulls = None;
        for arg in self.args.iter().filter(|arg| arg.null_count() > 0) {
            let is_constant = arg.len() != self.row_count;
            if is_constant {
                return Some(NullBuffer::new_null(self.row_count));
            }
            nulls = NullBuffer::union(nulls.as_ref(), arg.nulls());
        }
        nulls
    }

    /// Lists the rows, with `None` for each in which an argument is NULL.
    pub(crate) fn rows(&self) -> impl Iterator<Item = Option<Row<'_>>> {
        let nulls = self.nulls();
        (0..self.row_count).map(move |row| {
            let is_valid = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
            is_valid.then_some(Row { batch: self, row })
        })
    }

    /// Computes row by row, for work that dwarfs the loop.
    pub(crate) fn map<O: ArrowPrimitiveType>(
        &'a self,
        mut compute: impl FnMut(Row<'a>) -> Result<O::Native>,
    ) -> Result<ArrayRef> {
        self.map_to_option::<O>(|row| compute(row).map(Some))
    }

    pub(crate) fn map_to_option<O: ArrowPrimitiveType>(
        &'a self,
        mut compute: impl FnMut(Row<'a>) -> Result<Option<O::Native>>,
    ) -> Result<ArrayRef> {
        let values = self.rows().map(|row| compute_row(row, &mut compute));
        let values: Vec<_> = values.collect::<Result<_>>()?;
        let array = PrimitiveArray::<O>::from_iter(values);
        Ok(Arc::new(array.with_data_type(self.result.clone())))
    }

    pub(crate) fn map_to_boolean<'b>(
        &'b self,
        mut compute: impl FnMut(Row<'b>) -> Result<Option<bool>>,
    ) -> Result<ArrayRef> {
        let values = self.rows().map(|row| compute_row(row, &mut compute));
        Ok(Arc::new(values.collect::<Result<BooleanArray>>()?))
    }

    /// Computes row by row a result of any type, or a set.
    pub(crate) fn map_to_datum<'b>(
        &'b self,
        mut compute: impl FnMut(Row<'b>) -> Result<Datum>,
    ) -> Result<ArrayRef> {
        let mut values = Vec::with_capacity(self.row_count);
        for row in self.rows() {
            let value = compute_row(row, |row| compute(row).map(Some))?;
            values.push(value.unwrap_or(Datum::Null));
        }
        into_array(values, self.call.result_type(), &self.result)
    }

    /// Makes a builder for the result of a call that gives a numeric.
    pub(crate) fn numeric_builder(&self) -> NumericBuilder {
        let numeric = match self.call.result_type() {
            SqlType::Numeric(numeric) => numeric,
            _ => Numeric::Bare,
        };
        NumericBuilder::new(numeric, self.row_count)
    }

    pub(crate) fn map_to_numeric(
        &self,
        mut compute: impl FnMut(Row) -> Result<Option<Decimal>>,
    ) -> Result<ArrayRef> {
        let mut numbers = self.numeric_builder();
        for row in self.rows() {
            match compute_row(row, &mut compute)? {
                Some(number) => numbers.push(number)?,
                None => numbers.push_null(),
            }
        }
        Ok(numbers.finish())
    }

    pub(crate) fn map_to_text<'b, S: AsRef<str>>(
        &'b self,
        mut compute: impl FnMut(Row<'b>) -> Result<S>,
    ) -> Result<ArrayRef> {
        let mut texts = StringViewBuilder::with_capacity(self.row_count);
        for row in self.rows() {
            texts.append_option(compute_row(row, |row| compute(row).map(Some))?);
        }
        Ok(Arc::new(texts.finish()))
    }

    /// Runs a tight loop over the first argument, which must be the only one that varies.
    pub(crate) fn unary<A: ArrowPrimitiveType, O: ArrowPrimitiveType>(
        &self,
        compute: impl Fn(A::Native) -> Option<O::Native>,
        error: impl Fn(A::Native) -> Error,
    ) -> Result<ArrayRef> {
        let values = self.args[0].as_primitive::<A>().values();
        self.checked::<_, O>(values.iter().copied(), compute, error)
    }

    /// Runs a tight loop over the first two arguments.
    pub(crate) fn binary<A: ArrowPrimitiveType, B: ArrowPrimitiveType, O: ArrowPrimitiveType>(
        &self,
        compute: impl Fn(A::Native, B::Native) -> Option<O::Native>,
        error: impl Fn(A::Native, B::Native) -> Error,
    ) -> Result<ArrayRef> {
        let left = self.args[0].as_primitive::<A>().values();
        let right = self.args[1].as_primitive::<B>().values();
        match (&left[..], &right[..]) {
            (&[left], right) => self.checked::<_, O>(
                right.iter().copied(),
                |right| compute(left, right),
                |right| error(left, right),
            ),
            (left, &[right]) => self.checked::<_, O>(
                left.iter().copied(),
                |left| compute(left, right),
                |left| error(left, right),
            ),
            (left, right) => self.checked::<_, O>(
                left.iter().copied().zip(right.iter().copied()),
                |(left, right)| compute(left, right),
                |(left, right)| error(left, right),
            ),
        }
    }

    /// Computes every row with no branch on NULL, and seeks the row to blame only if one failed.
    fn checked<I: Copy, O: ArrowPrimitiveType>(
        &self,
        inputs: impl Iterator<Item = I> + Clone,
        compute: impl Fn(I) -> Option<O::Native>,
        error: impl Fn(I) -> Error,
    ) -> Result<ArrayRef> {
        let mut has_failed = false;
        let outputs = inputs.clone().map(|input| {
            let output = compute(input);
            has_failed |= output.is_none();
            output.unwrap_or_default()
        });
        let values: Vec<O::Native> = outputs.collect();
        if has_failed {
            for (input, row) in inputs.zip(self.rows()) {
                if row.is_some() && compute(input).is_none() {
                    return Err(error(input));
                }
            }
        }
        let array = PrimitiveArray::<O>::new(values.into(), self.nulls());
        Ok(Arc::new(array.with_data_type(self.result.clone())))
    }
}
