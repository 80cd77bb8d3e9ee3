//! The types that a function takes and gives.

use covey_sql::types::SqlType;
use serde::{Deserialize, Serialize};

use super::Operand;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Parameter {
    Is(SqlType),
    /// It takes a value of any type, as it is.
    Any,
    /// It takes all the remaining arguments, each of any type.
    Rest {
        min_count: usize,
    },
    /// It takes an array. All the arrays and elements of one call have one type of element.
    Array,
    Element,
    // These stand for parts of the call's context, so SQL gives no argument for them.
    Style,
    ZoneRules,
    Caller,
    ResultType,
}

impl Parameter {
    fn takes_argument(&self) -> bool {
        !matches!(
            self,
            Self::Style | Self::ZoneRules | Self::Caller | Self::ResultType
        )
    }
}

/// The type of a function's result, or the rule that gives it.
#[derive(Clone, Copy, Debug)]
pub enum Returns {
    Is(SqlType),
    /// A numeric, whose precision and scale follow from the arguments.
    Numeric(fn(&[Operand]) -> SqlType),
    /// An array with the type of element that the arguments have.
    Array,
    Element,
    Set(&'static Returns),
    Record(&'static [(&'static str, SqlType)]),
}

/// One way in which a function may be called.
#[derive(Clone, Copy, Debug)]
pub struct Signature {
    parameters: Parameters,
    pub returns: Returns,
}

#[derive(Clone, Copy, Debug)]
enum Parameters {
    Fixed(&'static [SqlType]),
    General(&'static [Parameter]),
}

/// Makes the usual signature, in which every type is fixed.
pub const fn signature(parameters: &'static [SqlType], result: SqlType) -> Signature {
    Signature::returning(parameters, Returns::Is(result))
}

impl Signature {
    pub const fn returning(parameters: &'static [SqlType], returns: Returns) -> Self {
        Self {
            parameters: Parameters::Fixed(parameters),
            returns,
        }
    }

    pub const fn numeric(parameters: &'static [SqlType], rule: fn(&[Operand]) -> SqlType) -> Self {
        Self::returning(parameters, Returns::Numeric(rule))
    }

    pub const fn general(parameters: &'static [Parameter], returns: Returns) -> Self {
        Self {
            parameters: Parameters::General(parameters),
            returns,
        }
    }

    /// Lists the parameters for which SQL gives arguments.
    pub fn parameters(&self) -> Vec<Parameter> {
        match self.parameters {
            Parameters::Fixed(types) => types.iter().copied().map(Parameter::Is).collect(),
            Parameters::General(all) => {
                let all = all.iter().copied();
                all.filter(Parameter::takes_argument).collect()
            }
        }
    }
}

/// A parameter whose argument may be given by name.
#[derive(Clone, Copy, Debug)]
pub struct NamedParameter {
    pub name: &'static str,
    /// The text of the untyped literal that stands for an argument that is left out.
    pub default: Option<&'static str>,
}

impl NamedParameter {
    pub const fn required(name: &'static str) -> Self {
        Self {
            name,
            default: None,
        }
    }

    pub const fn optional(name: &'static str, default: &'static str) -> Self {
        Self {
            name,
            default: Some(default),
        }
    }
}
