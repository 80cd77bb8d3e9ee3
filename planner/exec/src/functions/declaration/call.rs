//! One call of a function in a plan: the declaration, and what the binder decided for this call.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

use arrow::array::new_empty_array;
use arrow::datatypes::{DataType, Field, FieldRef};
use covey_sql::error::{Error, Result};
use covey_sql::interrupt;
use covey_sql::types::{SqlType, Style};
use datafusion::common::plan_err;
use datafusion::error::Result as FusionResult;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use datafusion::scalar::ScalarValue;
use serde::{Deserialize, Serialize};

use super::dictionary::Dictionary;
use super::{
    Batch, Caller, Effect, Function, FunctionRegistry, Implementation, NullHandling, Parameter,
    Settings,
};

/// An argument of a call, as the binder has it.
#[derive(Clone, Debug)]
pub struct Operand {
    pub expr: Expr,
    pub sql_type: SqlType,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SortDirection {
    pub is_ascending: bool,
    pub has_nulls_first: bool,
}

/// Says how an aggregate's rows are put in order before it sees them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arrangement {
    /// The types of the values that each row has: the aggregate's arguments, then its sort keys.
    pub types: Vec<SqlType>,
    /// Each value is in one of the collected columns. Equal values share one.
    pub columns: Vec<usize>,
    /// The direction of each sort key.
    pub order: Vec<SortDirection>,
    pub is_distinct: bool,
}

/// The function of a call of ours, as DataFusion holds it. The call's arguments are those of SQL,
/// since everything else that the function needs is here.
#[derive(Debug)]
pub struct Call {
    function: &'static Function,
    context: Context,
    /// All the calls of a plan have the same caller, so comparisons leave it out. It is never sent.
    caller: Option<Arc<dyn Caller>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Context {
    argument_types: Vec<SqlType>,
    /// For a set, this is the type of each row.
    result_type: SqlType,
    /// `None` stands for [`Style::STORED`], which keeps most calls small.
    style: Option<Style>,
    arrangement: Option<Arrangement>,
    error: Option<DeferredError>,
    /// Whether the last argument is an array that stands for its elements.
    is_variadic: bool,
}

/// The error that a call of `fail` raises.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct DeferredError(Error);

impl PartialEq for DeferredError {
    fn eq(&self, Self(other): &Self) -> bool {
        let Self(error) = self;
        error.state == other.state && error.message == other.message && error.detail == other.detail
    }
}

/// A call as it travels to another node. The function's name travels beside it.
#[derive(Serialize, Deserialize)]
struct Encoded {
    parameters: Vec<Parameter>,
    context: Context,
}

impl Function {
    /// Starts a call of a row function or a kernel. [`Call::on`] finishes it.
    pub fn call(&'static self, result_type: SqlType) -> Call {
        Call {
            function: self,
            context: Context {
                argument_types: Vec::new(),
                result_type,
                style: None,
                arrangement: None,
                error: None,
                is_variadic: false,
            },
            caller: None,
        }
    }
}

impl Call {
    /// Gives the call the parts of the style that its function reads.
    pub fn with_style(mut self, style: &Style) -> Self {
        let kept = match self.function.settings {
            Settings::None => Style::STORED,
            Settings::ZoneRules => Style {
                zone_rules: style.zone_rules,
                ..Style::STORED
            },
            Settings::Style => *style,
        };
        self.context.style = (kept != Style::STORED).then_some(kept);
        self
    }

    pub fn with_caller(mut self, caller: Arc<dyn Caller>) -> Self {
        self.caller = Some(caller);
        self
    }

    pub fn with_arrangement(mut self, arrangement: Arrangement) -> Self {
        self.context.arrangement = Some(arrangement);
        self
    }

    pub fn variadic(mut self) -> Self {
        self.context.is_variadic = true;
        self
    }

    pub(crate) fn with_error(mut self, error: Error) -> Self {
        self.context.error = Some(DeferredError(error));
        self
    }

    /// Makes the expression. The arguments have the types of the function's parameters.
    pub fn on(mut self, args: Vec<Operand>) -> Expr {
        self.context.argument_types = args.iter().map(|arg| arg.sql_type).collect();
        self.on_untyped(args.into_iter().map(|arg| arg.expr).collect())
    }

    /// Makes the expression, for a kernel that needs only the Arrow types of its arguments.
    pub fn on_untyped(self, args: Vec<Expr>) -> Expr {
        let udf = Arc::new(ScalarUDF::new_from_impl(self));
        Expr::ScalarFunction(ScalarFunction::new_udf(udf, args))
    }

    /// Gives `None` for a function of DataFusion's.
    pub fn of(udf: &ScalarUDF) -> Option<&Self> {
        udf.inner().downcast_ref()
    }

    pub fn function(&self) -> &'static Function {
        self.function
    }

    pub fn argument_types(&self) -> &[SqlType] {
        &self.context.argument_types
    }

    pub fn is_variadic(&self) -> bool {
        self.context.is_variadic
    }

    pub fn result_type(&self) -> SqlType {
        self.context.result_type
    }

    /// Gives the error that the call raises, if that is all that it does.
    pub fn error(&self) -> Option<&Error> {
        let DeferredError(error) = self.context.error.as_ref()?;
        Some(error)
    }

    pub(crate) fn style(&self) -> &Style {
        self.context.style.as_ref().unwrap_or(&Style::STORED)
    }

    pub fn arrangement(&self) -> Option<&Arrangement> {
        self.context.arrangement.as_ref()
    }

    pub fn caller(&self) -> Result<&dyn Caller> {
        self.caller.as_deref().ok_or_else(|| {
            Error::unsupported("a function of the session in this place")
                .with_hint("Call it in a select list.")
        })
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) -> Result<()> {
        let encoded = Encoded {
            parameters: self.function.identifying_parameters(),
            context: self.context.clone(),
        };
        Ok(serde_json::to_writer(out, &encoded)?)
    }

    pub(crate) fn decode(name: &str, bytes: &[u8], registry: &FunctionRegistry) -> Result<Self> {
        let encoded: Encoded = serde_json::from_slice(bytes)?;
        let Some(function) = registry.find(name, &encoded.parameters) else {
            return Err(Error::bug(format_args!("no function {name} is declared")));
        };
        Ok(Self {
            function,
            context: encoded.context,
            caller: None,
        })
    }

    /// Says whether rows with equal arguments may share a result, and would gain by it. A set, an
    /// array or a row would have to be copied for each.
    fn works_on_distinct_values(&self, result: &DataType) -> bool {
        self.function.is_costly
            && self.function.volatility != Volatility::Volatile
            && self.function.effect == Effect::None
            && !result.is_nested()
    }

    /// A set is held as one value, which is a list.
    fn data_type(&self) -> DataType {
        let data_type = self.context.result_type.arrow();
        if self.function.returns_set() {
            DataType::new_list(data_type, true)
        } else {
            data_type
        }
    }
}

impl PartialEq for Call {
    fn eq(&self, other: &Self) -> bool {
        self.function == other.function && self.context == other.context
    }
}

impl Eq for Call {}

impl Hash for Call {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.function.name.hash(state);
        self.context.argument_types.hash(state);
        self.context.result_type.hash(state);
    }
}

impl ScalarUDFImpl for Call {
    fn name(&self) -> &str {
        self.function.name
    }

    fn signature(&self) -> &Signature {
        static IMMUTABLE: LazyLock<Signature> =
            LazyLock::new(|| Signature::user_defined(Volatility::Immutable));
        static STABLE: LazyLock<Signature> =
            LazyLock::new(|| Signature::user_defined(Volatility::Stable));
        static VOLATILE: LazyLock<Signature> =
            LazyLock::new(|| Signature::user_defined(Volatility::Volatile));
        match self.function.volatility {
            Volatility::Immutable => &IMMUTABLE,
            Volatility::Stable => &STABLE,
            Volatility::Volatile => &VOLATILE,
        }
    }

    /// The binder has already cast the arguments.
    fn coerce_types(&self, types: &[DataType]) -> FusionResult<Vec<DataType>> {
        Ok(types.to_vec())
    }

    fn return_type(&self, _: &[DataType]) -> FusionResult<DataType> {
        Ok(self.data_type())
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> FusionResult<FieldRef> {
        let is_nullable = match self.function.null_handling {
            NullHandling::Propagates => args.arg_fields.iter().any(|field| field.is_nullable()),
            NullHandling::PropagatesAndAdds | NullHandling::Custom => true,
            NullHandling::NeverNull => false,
        };
        let field = Field::new(self.function.name, self.data_type(), is_nullable);
        Ok(Arc::new(field))
    }

    fn is_strict(&self) -> bool {
        matches!(
            self.function.null_handling,
            NullHandling::Propagates | NullHandling::PropagatesAndAdds
        )
    }

    fn invoke_with_args(&self, input: ScalarFunctionArgs) -> FusionResult<ColumnarValue> {
        let data_type = input.return_field.data_type();
        interrupt::check()?;
        // With no rows there is nothing to fail on, even if the arguments are constants.
        if input.number_rows == 0 {
            return Ok(ColumnarValue::Array(new_empty_array(data_type)));
        }
        // The optimiser tries predicates on untyped columns. To it, an error means "unknown".
        if input.args.iter().any(is_untyped_column) {
            return plan_err!("an argument has no type");
        }
        let is_scalar = |arg: &ColumnarValue| matches!(arg, ColumnarValue::Scalar(_));
        let is_constant =
            self.function.volatility != Volatility::Volatile && input.args.iter().all(is_scalar);
        let mut args = input.args;
        let dictionary = if self.works_on_distinct_values(data_type) {
            Dictionary::encode(&mut args)?
        } else {
            None
        };
        let row_count = match &dictionary {
            Some(dictionary) => dictionary.value_count(),
            None if is_constant => 1,
            None => input.number_rows,
        };
        let batch = Batch::new(self, args, row_count, data_type.clone())?;
        let array = match self.function.implementation {
            Implementation::Row(function) => function.run(&batch)?,
            Implementation::Batch(kernel) => kernel(&batch)?,
            Implementation::DataFusion(_) | Implementation::Rewrite(_) => {
                return Err(Error::bug("a call was left for the binder to replace").into());
            }
        };
        if is_constant {
            ScalarValue::try_from_array(&array, 0).map(ColumnarValue::Scalar)
        } else if let Some(dictionary) = dictionary {
            Ok(ColumnarValue::Array(dictionary.decode(array.as_ref())?))
        } else {
            Ok(ColumnarValue::Array(array))
        }
    }
}

fn is_untyped_column(arg: &ColumnarValue) -> bool {
    matches!(arg, ColumnarValue::Array(array) if array.data_type().is_null())
}
