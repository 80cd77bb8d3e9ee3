//! Lists every function's signatures, for `pg_proc`.

use covey_exec::functions::declaration::{FunctionRegistry, Parameter, Returns, Volatility};
use covey_sql::types::{
    ANY_ARRAY_OID, ANY_ELEMENT_OID, ANY_OID, NUMERIC, RECORD, SqlType, WireType, type_name,
};
use itertools::Itertools;

use super::{aggregate, is_operator, window};
use crate::bind::expr::Typed;
use crate::plan::expr::column;

/// One signature of a function, as `pg_proc` has it.
pub struct Routine {
    pub oid: u32,
    pub name: String,
    /// This is `f` for a function, `a` for an aggregate, and `w` for a window function.
    pub kind: char,
    /// The OIDs of the parameters' types.
    pub parameters: Vec<u32>,
    /// The OID of the result's type.
    pub result: u32,
    pub returns_set: bool,
    pub volatility: Volatility,
}

impl Routine {
    /// Makes a stable routine that gives one value, and has no OID yet.
    pub fn new(name: &str, kind: char, parameters: Vec<u32>, result: u32) -> Self {
        Self {
            oid: 0,
            name: name.into(),
            kind,
            parameters,
            result,
            returns_set: false,
            volatility: Volatility::Stable,
        }
    }

    /// Lists the names of the parameters' types.
    pub fn arguments(&self, separator: &str) -> String {
        let types = self.parameters.iter();
        types
            .filter_map(|&oid| type_name(oid, None))
            .join(separator)
    }

    /// Gives the letter that `pg_proc.provolatile` shows.
    pub fn volatility_code(&self) -> char {
        match self.volatility {
            Volatility::Immutable => 'i',
            Volatility::Stable => 's',
            Volatility::Volatile => 'v',
        }
    }
}

/// Lists the functions of the registry, the aggregates and the window functions, in no order.
pub fn signatures(registry: &FunctionRegistry) -> Vec<Routine> {
    let mut routines = Vec::new();
    for name in registry.names().filter(|name| !is_operator(name)) {
        routines.extend(functions_named(name, registry));
    }
    routines.extend(typed_aggregates());
    routines.extend(aggregate::of_any_type().map(|name| of_any_type(name, 'a')));
    routines.extend(window::FUNCTIONS.map(|name| of_any_type(name, 'w')));
    routines
}

fn oid_of(sql_type: SqlType) -> u32 {
    WireType::of(sql_type).oid
}

fn parameter_oid(parameter: Parameter) -> u32 {
    match parameter {
        Parameter::Is(sql_type) => oid_of(sql_type),
        Parameter::Array => ANY_ARRAY_OID,
        Parameter::Element => ANY_ELEMENT_OID,
        _ => ANY_OID,
    }
}

fn result_oid(returns: Returns) -> u32 {
    match returns {
        Returns::Is(sql_type) => oid_of(sql_type),
        Returns::Numeric(_) => oid_of(NUMERIC),
        Returns::Array => ANY_ARRAY_OID,
        Returns::Element => ANY_ELEMENT_OID,
        Returns::Set(row) => result_oid(*row),
        Returns::Record(_) => oid_of(RECORD),
    }
}

fn functions_named(name: &str, registry: &FunctionRegistry) -> Vec<Routine> {
    let mut routines = Vec::new();
    for function in registry.named(name) {
        for signature in function.signatures {
            let parameters = signature.parameters().into_iter().map(parameter_oid);
            let result = result_oid(signature.returns);
            routines.push(Routine {
                returns_set: function.returns_set(),
                volatility: function.volatility,
                ..Routine::new(name, 'f', parameters.collect(), result)
            });
        }
    }
    routines
}

/// An aggregate declares no result type, so that is found by binding a call of it.
fn typed_aggregates() -> Vec<Routine> {
    let mut routines = Vec::new();
    for signature in aggregate::signatures() {
        let types = signature.parameters.iter().copied();
        let args = types
            .clone()
            .map(|sql_type| Typed::new(column("argument"), sql_type));
        if let Some(result) = aggregate::result_type(signature, args.collect()) {
            let parameters = types.map(oid_of).collect();
            routines.push(Routine {
                volatility: Volatility::Immutable,
                ..Routine::new(signature.name, 'a', parameters, oid_of(result))
            });
        }
    }
    routines
}

/// An aggregate or a window function that has no signatures is listed as taking and giving `any`.
fn of_any_type(name: &str, kind: char) -> Routine {
    let result = match name {
        "count" => oid_of(SqlType::BigInt),
        _ => ANY_OID,
    };
    // JSON shows a `timestamptz` in the session's zone.
    let volatility = if name.starts_with("json") {
        Volatility::Stable
    } else {
        Volatility::Immutable
    };
    Routine {
        volatility,
        ..Routine::new(name, kind, vec![ANY_OID], result)
    }
}
