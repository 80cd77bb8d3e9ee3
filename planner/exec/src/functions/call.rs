//! A kernel's arguments, and the loops that kernels share.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray, StringViewBuilder};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{ArrowPrimitiveType, DataType, Int32Type};
use covey_sql::error::{Error, Result};
use datafusion::logical_expr::ColumnarValue;

use super::Caller;

pub(super) struct Call {
    /// An argument that is the same for every row has one element.
    pub(super) args: Vec<ArrayRef>,
    pub(super) row_count: usize,
    pub(super) result: DataType,
    pub(super) caller: Option<Arc<dyn Caller>>,
}

/// One row of a call's arguments, none of them NULL.
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    call: &'a Call,
    row: usize,
}

impl<'a> Row<'a> {
    pub(super) fn place(self, arg: usize) -> usize {
        self.row.min(self.call.args[arg].len() - 1)
    }

    pub(super) fn get<T: ArrowPrimitiveType>(self, arg: usize) -> T::Native {
        self.call.args[arg]
            .as_primitive::<T>()
            .value(self.place(arg))
    }

    pub(super) fn integer(self, arg: usize) -> i32 {
        self.get::<Int32Type>(arg)
    }

    pub(super) fn text(self, arg: usize) -> &'a str {
        self.call.args[arg].as_string_view().value(self.place(arg))
    }

    pub(super) fn has(self, arg: usize) -> bool {
        arg < self.call.args.len()
    }
}

impl Call {
    pub(super) fn new(
        args: Vec<ColumnarValue>,
        row_count: usize,
        result: DataType,
        caller: Option<Arc<dyn Caller>>,
    ) -> Result<Self> {
        let array = |arg| match arg {
            ColumnarValue::Array(array) => Ok(array),
            ColumnarValue::Scalar(scalar) => scalar.to_array(),
        };
        Ok(Self {
            args: args.into_iter().map(array).collect::<Result<_, _>>()?,
            row_count,
            result,
            caller,
        })
    }

    pub(super) fn caller(&self) -> Result<&dyn Caller> {
        let caller = self.caller.as_deref();
        caller.ok_or_else(|| {
            Error::unsupported("a function of the session in this place")
                .with_hint("Call it in a select list.")
        })
    }

    /// For reading constant arguments.
    pub(super) fn first_row(&self) -> Row<'_> {
        Row { call: self, row: 0 }
    }

    /// The rows in which some argument is NULL.
    pub(super) fn nulls(&self) -> Option<NullBuffer> {
        self.args
            .iter()
            .filter(|arg| arg.null_count() > 0)
            .fold(None, |nulls, arg| match arg.len() == self.row_count {
                true => NullBuffer::union(nulls.as_ref(), arg.nulls()),
                false => Some(NullBuffer::new_null(self.row_count)),
            })
    }

    /// `None` for the rows in which an argument is NULL.
    pub(super) fn rows(&self) -> impl Iterator<Item = Option<Row<'_>>> {
        let nulls = self.nulls();
        (0..self.row_count).map(move |row| {
            nulls
                .as_ref()
                .is_none_or(|nulls| nulls.is_valid(row))
                .then_some(Row { call: self, row })
        })
    }

    /// Row by row, for work that dwarfs the loop.
    pub(super) fn map<O: ArrowPrimitiveType>(
        &self,
        mut f: impl FnMut(Row) -> Result<O::Native>,
    ) -> Result<ArrayRef> {
        self.map_to_option::<O>(|row| f(row).map(Some))
    }

    pub(super) fn map_to_option<O: ArrowPrimitiveType>(
        &self,
        mut f: impl FnMut(Row) -> Result<Option<O::Native>>,
    ) -> Result<ArrayRef> {
        let values: Result<Vec<_>> = self
            .rows()
            .map(|row| row.map_or(Ok(None), &mut f))
            .collect();
        Ok(Arc::new(
            PrimitiveArray::<O>::from_iter(values?).with_data_type(self.result.clone()),
        ))
    }

    pub(super) fn map_to_text<'a, S: AsRef<str>>(
        &'a self,
        mut f: impl FnMut(Row<'a>) -> Result<S>,
    ) -> Result<ArrayRef> {
        let mut texts = StringViewBuilder::with_capacity(self.row_count);
        for row in self.rows() {
            texts.append_option(row.map(&mut f).transpose()?);
        }
        Ok(Arc::new(texts.finish()))
    }

    /// A tight loop over the first argument, which must be the only one that varies.
    pub(super) fn unary<A: ArrowPrimitiveType, O: ArrowPrimitiveType>(
        &self,
        f: impl Fn(A::Native) -> Option<O::Native>,
        error: impl Fn(A::Native) -> Error,
    ) -> Result<ArrayRef> {
        let values = self.args[0].as_primitive::<A>().values();
        self.checked::<_, O>(values.iter().copied(), f, error)
    }

    /// A tight loop over the first two arguments.
    pub(super) fn binary<A: ArrowPrimitiveType, B: ArrowPrimitiveType, O: ArrowPrimitiveType>(
        &self,
        f: impl Fn(A::Native, B::Native) -> Option<O::Native>,
        error: impl Fn(A::Native, B::Native) -> Error,
    ) -> Result<ArrayRef> {
        let (left, right) = (
            self.args[0].as_primitive::<A>().values(),
            self.args[1].as_primitive::<B>().values(),
        );
        match (&left[..], &right[..]) {
            (&[left], right) => self.checked::<_, O>(
                right.iter().copied(),
                |right| f(left, right),
                |right| error(left, right),
            ),
            (left, &[right]) => self.checked::<_, O>(
                left.iter().copied(),
                |left| f(left, right),
                |left| error(left, right),
            ),
            (left, right) => {
                let pairs = left.iter().copied().zip(right.iter().copied());
                self.checked::<_, O>(
                    pairs,
                    |(left, right)| f(left, right),
                    |(left, right)| error(left, right),
                )
            }
        }
    }

    /// Computes every row with no branch on NULL, and looks for the row to blame only if one failed.
    fn checked<I: Copy, O: ArrowPrimitiveType>(
        &self,
        inputs: impl Iterator<Item = I> + Clone,
        f: impl Fn(I) -> Option<O::Native>,
        error: impl Fn(I) -> Error,
    ) -> Result<ArrayRef> {
        let mut has_failed = false;
        let compute = |input| {
            let output = f(input);
            has_failed |= output.is_none();
            output.unwrap_or_default()
        };
        let values: Vec<O::Native> = inputs.clone().map(compute).collect();
        if has_failed
            && let Some((input, _)) = inputs
                .zip(self.rows())
                .find(|&(input, row)| row.is_some() && f(input).is_none())
        {
            return Err(error(input));
        }
        Ok(Arc::new(
            PrimitiveArray::<O>::new(values.into(), self.nulls())
                .with_data_type(self.result.clone()),
        ))
    }
}
