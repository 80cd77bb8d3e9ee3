//! The kernels that DataFusion lacks, or has with another meaning than PostgreSQL's.
//!
//! Functions travel between nodes by name alone. So a kernel holds no state: it finds its result type
//! in the call, and takes any other setting as a constant argument.

pub mod arithmetic;
mod call;
mod caller;
pub mod case;
pub mod cast;
pub mod datetime;
pub mod float_sum;
pub mod frame;
pub mod library;
pub mod like;
pub mod math;
pub mod misc;
pub mod numeric;
pub mod sequence;
pub mod statistics;
pub mod sum;
pub mod text;

use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, new_empty_array};
use arrow::datatypes::{DataType, Field, FieldRef};
use call::Call;
pub use caller::Caller;
use covey_sql::error::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result as FusionResult;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{
    AggregateUDF, ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility,
};
use datafusion::scalar::ScalarValue;

#[derive(Debug)]
pub struct Kernel {
    pub name: &'static str,
    run: fn(&Call) -> Result<ArrayRef>,
    nulls: Nulls,
    is_volatile: bool,
}

/// When a kernel's result is NULL.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Nulls {
    WhenAnArgumentIs,
    AlsoForSomeValues,
    Never,
    /// Whatever the arguments are.
    Anyhow,
}

impl Kernel {
    const fn new(name: &'static str, run: fn(&Call) -> Result<ArrayRef>) -> Self {
        Self {
            name,
            run,
            nulls: Nulls::WhenAnArgumentIs,
            is_volatile: false,
        }
    }

    const fn with_nulls(self, nulls: Nulls) -> Self {
        Self { nulls, ..self }
    }

    pub fn call(&'static self, args: Vec<Expr>, result: DataType) -> Expr {
        Expr::ScalarFunction(ScalarFunction::new_udf(self.udf(result), args))
    }

    /// Makes a call that reads or changes the caller's session.
    pub fn call_for(
        &'static self,
        caller: Arc<dyn Caller>,
        args: Vec<Expr>,
        result: DataType,
    ) -> Expr {
        let udf = ScalarUDF::new_from_impl(Typed {
            kernel: self,
            result,
            caller: Some(caller),
        });
        Expr::ScalarFunction(ScalarFunction::new_udf(Arc::new(udf), args))
    }

    fn udf(&'static self, result: DataType) -> Arc<ScalarUDF> {
        Arc::new(ScalarUDF::new_from_impl(Typed {
            kernel: self,
            result,
            caller: None,
        }))
    }
}

/// What a node must know to run another's plan. Each call in the plan brings its result type.
pub fn kernels() -> impl Iterator<Item = Arc<ScalarUDF>> {
    [
        arithmetic::ALL,
        case::ALL,
        cast::ALL,
        datetime::ALL,
        library::ALL,
        like::ALL,
        math::ALL,
        misc::ALL,
        numeric::ALL,
        sequence::ALL,
        statistics::ALL,
        text::ALL,
    ]
    .into_iter()
    .flatten()
    .map(|kernel| kernel.udf(DataType::Null))
}

/// The aggregates that are not DataFusion's.
pub fn aggregates() -> Vec<Arc<AggregateUDF>> {
    let all = [
        &sum::SUM,
        &float_sum::FLOAT_SUM,
        &statistics::EXACT_MOMENTS,
        &statistics::FLOAT_MOMENTS,
        &statistics::PAIR_MOMENTS,
    ];
    all.into_iter()
        .map(|aggregate| Arc::clone(aggregate))
        .collect()
}

/// Whether this very expression is a call of one of the kernels.
fn is_call_of(expr: &Expr, kernels: &[&Kernel]) -> bool {
    matches!(expr, Expr::ScalarFunction(call) if kernels.iter().any(|kernel| kernel.name == call.name()))
}

/// Whether it changes something, and so must be run even if its value is not used.
pub fn has_effect(expr: &Expr) -> bool {
    expr.exists(|part| Ok(is_call_of(part, sequence::ALL) || may_block(part)))
        .unwrap_or(true)
}

/// These two look only at the top of the expression.
pub fn needs_session(part: &Expr) -> bool {
    is_call_of(part, &[&library::IN_SESSION, &library::ON_SESSION])
}

/// Whether this very expression holds on to a session.
pub fn has_caller(part: &Expr) -> bool {
    needs_session(part) || is_call_of(part, sequence::ALL)
}

pub fn may_block(part: &Expr) -> bool {
    is_call_of(part, &[&library::ON_SESSION])
}

/// Declares a module's kernels, and `ALL`, which lists them.
macro_rules! declare {
    ($($(#[$doc:meta])* $name:ident = $kernel:expr;)*) => {
        $($(#[$doc])* pub static $name: super::Kernel = $kernel;)*
        pub(super) static ALL: &[&super::Kernel] = &[$(&$name),*];
    };
}
use declare;

/// A kernel with the result type that the binder chose.
#[derive(Debug)]
struct Typed {
    kernel: &'static Kernel,
    result: DataType,
    /// All the calls of a plan have the same one, so it is left out of comparisons.
    caller: Option<Arc<dyn Caller>>,
}

impl PartialEq for Typed {
    fn eq(&self, other: &Self) -> bool {
        self.kernel.name == other.kernel.name && self.result == other.result
    }
}

impl Eq for Typed {}

impl Hash for Typed {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.kernel.name.hash(state);
    }
}

impl ScalarUDFImpl for Typed {
    fn name(&self) -> &str {
        self.kernel.name
    }

    fn signature(&self) -> &Signature {
        static IMMUTABLE: LazyLock<Signature> =
            LazyLock::new(|| Signature::user_defined(Volatility::Immutable));
        static VOLATILE: LazyLock<Signature> =
            LazyLock::new(|| Signature::user_defined(Volatility::Volatile));
        if self.kernel.is_volatile {
            &VOLATILE
        } else {
            &IMMUTABLE
        }
    }

    fn coerce_types(&self, types: &[DataType]) -> FusionResult<Vec<DataType>> {
        Ok(types.to_vec())
    }

    fn return_type(&self, _: &[DataType]) -> FusionResult<DataType> {
        Ok(self.result.clone())
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> FusionResult<FieldRef> {
        let is_nullable = match self.kernel.nulls {
            Nulls::WhenAnArgumentIs => args.arg_fields.iter().any(|field| field.is_nullable()),
            Nulls::AlsoForSomeValues | Nulls::Anyhow => true,
            Nulls::Never => false,
        };
        Ok(Arc::new(Field::new(
            self.kernel.name,
            self.result.clone(),
            is_nullable,
        )))
    }

    fn is_strict(&self) -> bool {
        !matches!(self.kernel.nulls, Nulls::Never | Nulls::Anyhow)
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> FusionResult<ColumnarValue> {
        let result = args.return_field.data_type();
        // With no rows there is nothing to fail on, even if the arguments are constants.
        if args.number_rows == 0 {
            return Ok(ColumnarValue::Array(new_empty_array(result)));
        } else if args
            .args
            .iter()
            .any(|arg| matches!(arg, ColumnarValue::Array(array) if array.data_type().is_null()))
        {
            // The optimiser tries conditions on such columns, and takes an error to mean that it cannot tell.
            return datafusion::common::plan_err!("an argument has no type");
        }
        let is_constant = !self.kernel.is_volatile
            && args
                .args
                .iter()
                .all(|arg| matches!(arg, ColumnarValue::Scalar(_)));
        let array = (self.kernel.run)(&Call::new(
            args.args,
            if is_constant { 1 } else { args.number_rows },
            result.clone(),
            self.caller.clone(),
        )?)?;
        Ok(if is_constant {
            ColumnarValue::Scalar(ScalarValue::try_from_array(&array, 0)?)
        } else {
            ColumnarValue::Array(array)
        })
    }
}
