//! Binds a call of an operator, or of a function that is no aggregate.

use std::any::Any;

use covey_exec::functions::declaration::{
    Effect, Function, Implementation, Operand, Parameter, Returns, Signature,
};
use covey_exec::operators::series::Generator;
use covey_sql::error::{Error, Result, bail};
use covey_sql::types::record::{covering, rows_in};
use covey_sql::types::{NUMERIC, SqlType, without_modifier};
use itertools::Itertools;

use super::resolve::best_candidate;
use super::rewrites::Rewrite;
use super::special::SpecialForm;
use crate::bind::Binder;
use crate::bind::expr::Typed;
use crate::bind::expr::cast::Strength;
use crate::bind::expr::common_type::common_type;

/// One of a function's signatures, fitted to the arguments of a call.
struct Overload {
    function: &'static Function,
    returns: Returns,
    /// There is one parameter for each argument.
    parameters: Vec<Parameter>,
    /// The type of the elements of the call's arrays.
    element_type: SqlType,
}

impl Overload {
    /// Gives `None` if there are too many or too few arguments, or arrays of them do not agree.
    fn fit(function: &'static Function, signature: &Signature, args: &[Typed]) -> Option<Self> {
        let mut parameters = signature.parameters();
        if let Some(&Parameter::Rest { min_count }) = parameters.last() {
            parameters.pop();
            let count = args.len().max(parameters.len() + min_count);
            parameters.resize(count, Parameter::Any);
        }
        if parameters.len() != args.len() {
            return None;
        }
        Some(Self {
            function,
            returns: signature.returns,
            element_type: common_element_type(&parameters, args)?,
            parameters,
        })
    }

    /// Gives the type that a parameter has for this argument.
    fn type_of(&self, parameter: Parameter, arg: &Typed) -> SqlType {
        match parameter {
            Parameter::Is(sql_type) => sql_type,
            Parameter::Array => self.element_type.array(),
            Parameter::Element => self.element_type,
            _ => arg.sql_type,
        }
    }

    fn parameter_types(&self, args: &[Typed]) -> Vec<SqlType> {
        let pairs = self.parameters.iter().zip(args);
        pairs
            .map(|(&parameter, arg)| self.type_of(parameter, arg))
            .collect()
    }
}

fn common_element_type(parameters: &[Parameter], args: &[Typed]) -> Option<SqlType> {
    let mut types = Vec::new();
    for (parameter, arg) in parameters.iter().zip(args) {
        match (parameter, arg.sql_type.element()) {
            _ if arg.untyped.is_some() => {}
            (Parameter::Array, Some(element_type)) => types.push(element_type),
            (Parameter::Element, None) => types.push(arg.sql_type),
            (Parameter::Array | Parameter::Element, _) => return None,
            _ => {}
        }
    }
    match common_type(types.iter().copied()).ok()? {
        SqlType::Numeric(_) if !types.iter().all_equal() => Some(NUMERIC),
        SqlType::Record(_) => covering(types).ok(),
        // An element need not fit the modifier of another.
        common if !types.iter().all_equal() => Some(without_modifier(common)),
        common => Some(common),
    }
}

impl Binder<'_> {
    /// Calls an operator or a function by its name in SQL.
    pub(in crate::bind) fn call(&mut self, name: &str, args: Vec<Typed>) -> Result<Typed> {
        if let Some(form) = SpecialForm::of(name, &args)? {
            return self.special_form(form, args);
        }
        let args = self.adapt_arguments(name, args)?;
        let functions = self.context.environment.functions().named(name);
        self.call_best_of(name, functions, args)
    }

    /// Calls a function that takes any number of arguments, with an array in place of those.
    pub(in crate::bind) fn call_variadic(&mut self, name: &str, args: Vec<Typed>) -> Result<Typed> {
        let mut candidates = Vec::new();
        for function in self.context.environment.functions().named(name) {
            for signature in function.signatures {
                let parameters = signature.parameters();
                if parameters.len() == args.len()
                    && matches!(parameters.last(), Some(Parameter::Rest { .. }))
                {
                    let overload = Overload {
                        function,
                        returns: signature.returns,
                        parameters,
                        element_type: SqlType::Text,
                    };
                    candidates.push((overload.parameter_types(&args), overload));
                }
            }
        }
        let (types, overload) = best_candidate(candidates, name, &args)?;
        if args
            .last()
            .is_some_and(|array| array.sql_type.element().is_none())
        {
            bail!(DATATYPE_MISMATCH, "VARIADIC argument must be an array");
        }
        let args = self.cast_arguments(&overload, &types, args)?;
        let args: Vec<_> = args.into_iter().map(Operand::from).collect();
        let result_type = self.result_type(overload.returns, overload.element_type, &args)?;
        let call = self.call_in_context(overload.function, result_type);
        Ok(Typed::new(call.variadic().on(args), result_type))
    }

    /// Calls one function, which may be internal, and casts the arguments as SQL would.
    pub(in crate::bind) fn call_function(
        &mut self,
        function: &'static Function,
        args: Vec<Typed>,
    ) -> Result<Typed> {
        self.call_best_of(function.name, [function], args)
    }

    fn call_best_of(
        &mut self,
        name: &str,
        functions: impl IntoIterator<Item = &'static Function>,
        args: Vec<Typed>,
    ) -> Result<Typed> {
        let mut candidates = Vec::new();
        for function in functions {
            for signature in function.signatures {
                if let Some(overload) = Overload::fit(function, signature, &args) {
                    candidates.push((overload.parameter_types(&args), overload));
                }
            }
        }
        let (types, overload) = best_candidate(candidates, name, &args)?;
        let args = self.cast_arguments(&overload, &types, args)?;
        self.build_call(name, &overload, args)
    }

    fn cast_arguments(
        &mut self,
        overload: &Overload,
        types: &[SqlType],
        args: Vec<Typed>,
    ) -> Result<Vec<Typed>> {
        let mut cast_args = Vec::with_capacity(args.len());
        for (index, arg) in args.into_iter().enumerate() {
            cast_args.push(match overload.parameters[index] {
                Parameter::Any | Parameter::Rest { .. } => arg,
                _ if rows_in(types[index]).is_some() => {
                    let rows = self.coerce_to_kind(arg, types[index])?;
                    self.cast(rows, types[index], Strength::Implicit)
                }
                _ => self.coerce_to_kind(arg, types[index])?,
            });
        }
        Ok(cast_args)
    }

    fn build_call(&mut self, name: &str, overload: &Overload, args: Vec<Typed>) -> Result<Typed> {
        let function = overload.function;
        if let Implementation::Rewrite(rewrite) = function.implementation {
            let rewrite: &dyn Any = rewrite;
            return match rewrite.downcast_ref() {
                Some(Rewrite::Pure(rewrite)) => Ok(rewrite(args)),
                Some(Rewrite::WithBinder(rewrite)) => rewrite(self, args),
                None => Err(Error::bug(format_args!("{name} has no rewrite"))),
            };
        }
        if let Implementation::DataFusion(udf) = function.implementation
            && let Returns::Is(result_type) = overload.returns
        {
            return Ok(Typed::fusion(udf(), args, result_type));
        }
        let args: Vec<_> = args.into_iter().map(Operand::from).collect();
        let result_type = self.result_type(overload.returns, overload.element_type, &args)?;
        if function.effect == Effect::Signals {
            self.reads.has_system = true;
        }
        let call = self.call_in_context(function, result_type).on(args);
        if function.returns_set() {
            self.add_set(name, Generator::List, vec![call], result_type)
        } else {
            Ok(Typed::new(call, result_type))
        }
    }

    /// For a set, it gives the type of each row.
    fn result_type(
        &mut self,
        returns: Returns,
        element_type: SqlType,
        args: &[Operand],
    ) -> Result<SqlType> {
        Ok(match returns {
            Returns::Is(sql_type) => sql_type,
            Returns::Numeric(rule) => rule(args),
            Returns::Array => without_modifier(element_type).array(),
            Returns::Element => element_type,
            Returns::Set(row) => self.result_type(*row, element_type, args)?,
            Returns::Record(fields) => {
                let fields = fields
                    .iter()
                    .map(|&(name, sql_type)| (name.into(), sql_type));
                self.record_type(fields.collect())?
            }
        })
    }
}
