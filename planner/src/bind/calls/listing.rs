//! Every function's signatures, for `pg_proc`.

use covey_exec::functions::library;
use covey_exec::functions::library::{Builtin, Parameter, Returns};
use covey_sql::types::{
    ANY_ARRAY_OID, ANY_ELEMENT_OID, ANY_OID, RECORD, SqlType, WireType, type_name,
};
use itertools::Itertools;

use super::{aggregate, is_operator, scalar, sequence, sets, window};
use crate::bind::expr::Typed;
use crate::plan::expr::column;

fn oid(sql_type: &SqlType) -> u32 {
    WireType::of(*sql_type).oid
}

fn oids(types: &[SqlType]) -> Vec<u32> {
    types.iter().map(oid).collect()
}

fn stand_ins(types: &[SqlType]) -> Vec<Typed> {
    types
        .iter()
        .map(|&sql_type| Typed::new(column("argument"), sql_type))
        .collect()
}

fn result_oid(returns: Returns) -> u32 {
    match returns {
        Returns::Is(sql_type) => oid(&sql_type),
        Returns::Array => ANY_ARRAY_OID,
        Returns::Element => ANY_ELEMENT_OID,
        Returns::Set(each) => result_oid(*each),
        Returns::Record(_) => oid(&RECORD),
    }
}

fn of_builtin((name, builtin): (&str, &Builtin)) -> Routine {
    let parameter = |parameter: &Parameter| match parameter {
        Parameter::Is(sql_type) => Some(oid(sql_type)),
        Parameter::Array => Some(ANY_ARRAY_OID),
        Parameter::Element => Some(ANY_ELEMENT_OID),
        Parameter::Any | Parameter::Rest | Parameter::Collected => Some(ANY_OID),
        Parameter::Style | Parameter::ZoneRules | Parameter::Viewpoint | Parameter::ResultType => {
            None
        }
    };
    let routine = Routine::new(
        name,
        'f',
        builtin.parameters.iter().filter_map(parameter).collect(),
        result_oid(builtin.returns),
    );
    Routine {
        returns_set: matches!(builtin.returns, Returns::Set(_)),
        is_volatile: builtin.is_volatile(),
        ..routine
    }
}

/// Those that take any types are listed as taking and giving `any`.
pub fn signatures() -> Vec<Routine> {
    let scalars = scalar::FUNCTIONS.iter().map(|each| {
        Routine::new(
            each.name,
            'f',
            oids(each.parameters),
            oid(&(each.body)(stand_ins(each.parameters)).sql_type),
        )
    });
    let aggregates = aggregate::signatures().filter_map(|each| {
        Some(Routine::new(
            each.name,
            'a',
            oids(each.parameters),
            oid(&aggregate::result_type(each, stand_ins(each.parameters))?),
        ))
    });
    let draws = sequence::SIGNATURES.iter().map(|each| Routine {
        is_volatile: true,
        ..Routine::new(each.name, 'f', oids(each.parameters), oid(&SqlType::BigInt))
    });
    let series = sets::SERIES.iter().map(|each| Routine {
        returns_set: true,
        ..Routine::new(
            each.name,
            'f',
            oids(each.parameters),
            oid(&each.parameters[0]),
        )
    });
    let loose = (aggregate::of_any_type().map(|name| (name, 'a')))
        .chain(window::FUNCTIONS.split(' ').map(|name| (name, 'w')))
        .chain(["concat", "concat_ws", "date_part", "hash", "pg_typeof"].map(|name| (name, 'f')))
        .map(|(name, kind)| {
            Routine::new(
                name,
                kind,
                vec![ANY_OID],
                if name == "count" {
                    oid(&SqlType::BigInt)
                } else {
                    ANY_OID
                },
            )
        });
    let fixed = [
        ("version", SqlType::Text),
        ("now", covey_sql::types::TIMESTAMPTZ),
        ("current_database", SqlType::Name),
        ("current_schema", SqlType::Name),
    ]
    .map(|(name, result)| Routine::new(name, 'f', Vec::new(), oid(&result)));
    let all = library::public()
        .map(of_builtin)
        .chain(scalars)
        .chain(aggregates)
        .chain(draws)
        .chain(series)
        .chain(loose)
        .chain(fixed);
    all.filter(|routine| !is_operator(&routine.name))
        .collect_vec()
}

pub struct Routine {
    pub oid: u32,
    pub name: String,
    /// `f`, or `a` for an aggregate, or `w` for a window function.
    pub kind: char,
    /// These are the OIDs of types.
    pub parameters: Vec<u32>,
    pub result: u32,
    pub returns_set: bool,
    pub is_volatile: bool,
}

impl Routine {
    pub fn new(name: &str, kind: char, parameters: Vec<u32>, result: u32) -> Self {
        Self {
            oid: 0,
            name: name.into(),
            kind,
            parameters,
            result,
            returns_set: false,
            is_volatile: false,
        }
    }

    pub fn arguments(&self, separator: &str) -> String {
        self.parameters
            .iter()
            .filter_map(|&oid| type_name(oid, None))
            .join(separator)
    }
}
