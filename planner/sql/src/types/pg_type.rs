//! How PostgreSQL's catalog and wire protocol describe each type: by an OID, a name, a size and a
//! modifier.

use covey_storage::values::{Element, IntervalFields, Numeric, Opaque, Registry, SqlType};

use super::{INTERVAL, NUMERIC, RECORD, TEXT_ARRAY, TIME, TIMESTAMP, TIMESTAMPTZ, is_same_kind};
use crate::names::quoted_if_needed;

const VARIABLE_SIZE: i16 = -1;
const NO_MODIFIER: i32 = -1;
/// The modifier of a type with a length or a precision counts the header of its values too.
const HEADER_BYTES: i32 = 4;
/// A numeric's modifier has its scale, which may be negative, in its lowest bits.
const SCALE_BITS: u32 = 11;
const SCALE_MASK: i32 = (1 << SCALE_BITS) - 1;

pub struct WireType {
    pub oid: u32,
    /// The size is -1 if it varies.
    pub size_bytes: i16,
    /// The modifier is -1 if there is none.
    pub modifier: i32,
}

/// An entry describes a type that is no array, and its array type if it has one.
struct Entry {
    name: &'static str,
    sql_type: SqlType,
    oid: u32,
    array_oid: Option<u32>,
    size_bytes: i16,
}

const fn entry(name: &'static str, sql_type: SqlType, oid: u32) -> Entry {
    Entry {
        name,
        sql_type,
        oid,
        array_oid: None,
        size_bytes: VARIABLE_SIZE,
    }
}

const fn reg(name: &'static str, registry: Registry, oid: u32) -> Entry {
    entry(name, SqlType::Reg(registry), oid).size(4)
}

const fn opaque(name: &'static str, kind: Opaque, oid: u32) -> Entry {
    entry(name, SqlType::Opaque(kind), oid)
}

impl Entry {
    const fn array(mut self, oid: u32) -> Self {
        self.array_oid = Some(oid);
        self
    }

    const fn size(mut self, bytes: i16) -> Self {
        self.size_bytes = bytes;
        self
    }
}

const TYPES: &[Entry] = &[
    entry("bool", SqlType::Boolean, 16).array(1000).size(1),
    entry("bytea", SqlType::Bytes, 17).array(1001),
    entry("char", SqlType::Letter, 18).array(1002).size(1),
    entry("name", SqlType::Name, 19).array(1003).size(64),
    entry("int8", SqlType::BigInt, 20).array(1016).size(8),
    entry("int2", SqlType::SmallInt, 21).array(1005).size(2),
    entry("int4", SqlType::Integer, 23).array(1007).size(4),
    reg("regproc", Registry::Proc, 24).array(1008),
    entry("text", SqlType::Text, 25).array(1009),
    entry("oid", SqlType::Oid, 26).array(1028).size(4),
    entry(
        "int2vector",
        SqlType::Vector(Element::new(&SqlType::SmallInt)),
        22,
    ),
    entry(
        "oidvector",
        SqlType::Vector(Element::new(&SqlType::Oid)),
        30,
    ),
    opaque("xid", Opaque::Xid, 28).array(1011).size(4),
    opaque("pg_node_tree", Opaque::NodeTree, 194),
    opaque("inet", Opaque::Inet, 869).array(1041),
    opaque("aclitem", Opaque::AclItem, 1033)
        .array(1034)
        .size(12),
    opaque("void", Opaque::Void, 2278).size(4),
    opaque("pg_lsn", Opaque::Lsn, 3220).array(3221).size(8),
    entry("json", SqlType::Json, 114).array(199),
    entry("float4", SqlType::Real, 700).array(1021).size(4),
    entry("float8", SqlType::Double, 701).array(1022).size(8),
    entry("bpchar", SqlType::Char(None), 1042).array(1014),
    entry("varchar", SqlType::Varchar(None), 1043).array(1015),
    entry("date", SqlType::Date, 1082).array(1182).size(4),
    entry("time", TIME, 1083).array(1183).size(8),
    entry("timestamp", TIMESTAMP, 1114).array(1115).size(8),
    entry("timestamptz", TIMESTAMPTZ, 1184).array(1185).size(8),
    entry("interval", INTERVAL, 1186).array(1187).size(16),
    entry("numeric", NUMERIC, 1700).array(1231),
    reg("regprocedure", Registry::Procedure, 2202).array(2207),
    reg("regclass", Registry::Class, 2205).array(2210),
    reg("regtype", Registry::Type, 2206).array(2211),
    entry("record", RECORD, 2249).array(2287),
    entry("uuid", SqlType::Uuid, 2950).array(2951).size(16),
    entry("jsonb", SqlType::Jsonb, 3802).array(3807),
    entry("jsonpath", SqlType::JsonPath, 4072).array(4073),
    reg("regnamespace", Registry::Namespace, 4089).array(4090),
    reg("regrole", Registry::Role, 4096).array(4097),
];

pub const UNKNOWN_OID: u32 = 705;
pub const ANY_OID: u32 = 2276;
pub const ANY_ARRAY_OID: u32 = 2277;
pub const ANY_ELEMENT_OID: u32 = 2283;
/// These are the OIDs and names of the types that no value has.
pub const PSEUDO_TYPES: [(u32, &str); 4] = [
    (UNKNOWN_OID, "unknown"),
    (ANY_OID, "any"),
    (ANY_ARRAY_OID, "anyarray"),
    (ANY_ELEMENT_OID, "anyelement"),
];

/// Finds the entry of a type, or for an array that of its elements.
fn entry_of(sql_type: SqlType) -> &'static Entry {
    let listed_type = match sql_type {
        SqlType::Array(element) => *element.sql_type,
        other => other,
    };
    TYPES
        .iter()
        .find(|entry| is_same_kind(entry.sql_type, listed_type))
        .expect("every type is listed")
}

impl WireType {
    pub fn of(sql_type: SqlType) -> Self {
        let entry = entry_of(sql_type);
        let modifier = modifier_of(sql_type);
        match (sql_type, entry.array_oid) {
            (SqlType::Array(_), None) => Self::of(TEXT_ARRAY),
            (SqlType::Array(_), Some(oid)) => Self {
                oid,
                size_bytes: VARIABLE_SIZE,
                modifier,
            },
            _ => Self {
                oid: entry.oid,
                size_bytes: entry.size_bytes,
                modifier,
            },
        }
    }
}

fn modifier_of(sql_type: SqlType) -> i32 {
    match sql_type {
        SqlType::Varchar(Some(length)) | SqlType::Char(Some(length)) => {
            length.cast_signed() + HEADER_BYTES
        }
        SqlType::Numeric(Numeric::Declared { precision, scale }) => {
            (i32::from(precision) << 16 | i32::from(scale) & SCALE_MASK) + HEADER_BYTES
        }
        SqlType::Time(Some(precision))
        | SqlType::Timestamp(Some(precision))
        | SqlType::TimestampTz(Some(precision)) => precision.into(),
        SqlType::Interval(Some(fields)) => interval_modifier(fields),
        SqlType::Array(element) => modifier_of(*element.sql_type),
        _ => NO_MODIFIER,
    }
}

/// These are the bits of years, months, days, hours, minutes and seconds in an interval's modifier.
const INTERVAL_FIELD_BITS: [i32; 6] = [1 << 2, 1 << 1, 1 << 3, 1 << 10, 1 << 11, 1 << 12];

fn interval_modifier(fields: IntervalFields) -> i32 {
    const ALL_FIELDS: i32 = 0x7fff;
    const ALL_PLACES: i32 = 0xffff;
    let bits = &INTERVAL_FIELD_BITS[fields.first.into()..=fields.last.into()];
    let field_mask = if bits.len() == INTERVAL_FIELD_BITS.len() {
        ALL_FIELDS
    } else {
        bits.iter().sum()
    };
    field_mask << 16 | fields.precision.map_or(ALL_PLACES, i32::from)
}

fn interval_fields(modifier: i32, precision: Option<u8>) -> Option<IntervalFields> {
    let field_count = INTERVAL_FIELD_BITS.len() as u8;
    for first in 0..field_count {
        for last in first..field_count {
            let fields = IntervalFields {
                first,
                last,
                precision,
            };
            if interval_modifier(fields) == modifier {
                return Some(fields);
            }
        }
    }
    None
}

fn with_modifier(sql_type: SqlType, modifier: i32) -> SqlType {
    let length = u32::try_from(modifier.saturating_sub(HEADER_BYTES)).ok();
    let precision = u8::try_from(modifier & 0xffff).ok();
    match sql_type {
        SqlType::Varchar(_) => SqlType::Varchar(length),
        SqlType::Char(_) => SqlType::Char(length),
        SqlType::Numeric(_) if let Some(digits) = length => SqlType::Numeric(Numeric::Declared {
            precision: (digits >> 16) as u16,
            // Shifting there and back extends the sign.
            scale: (digits as i16) << (i16::BITS - SCALE_BITS) >> (i16::BITS - SCALE_BITS),
        }),
        SqlType::Time(_) => SqlType::Time(precision),
        SqlType::Timestamp(_) => SqlType::Timestamp(precision),
        SqlType::TimestampTz(_) => SqlType::TimestampTz(precision),
        SqlType::Interval(_) => SqlType::Interval(interval_fields(modifier, precision)),
        SqlType::Array(element) => with_modifier(*element.sql_type, modifier).array(),
        other => other,
    }
}

pub fn all_types() -> impl Iterator<Item = SqlType> {
    let mut types = Vec::new();
    for entry in TYPES {
        types.push(entry.sql_type);
        if entry.array_oid.is_some() {
            types.push(entry.sql_type.array());
        }
    }
    types.into_iter()
}

/// Says whether users may give values of a type. The others are only shown: covey neither checks
/// their text, nor has their operators.
fn accepts_input(sql_type: &SqlType) -> bool {
    match sql_type.element().unwrap_or(*sql_type) {
        SqlType::Opaque(kind) => kind == Opaque::AclItem,
        _ => true,
    }
}

fn any_type_with_oid(oid: u32) -> Option<SqlType> {
    for entry in TYPES {
        if entry.oid == oid {
            return Some(entry.sql_type);
        }
        if entry.array_oid == Some(oid) {
            return Some(entry.sql_type.array());
        }
    }
    None
}

/// Finds a type of which users may give values.
pub fn type_with_oid(oid: u32) -> Option<SqlType> {
    any_type_with_oid(oid).filter(accepts_input)
}

/// Finds a type by its OID and modifier. A modifier that the type cannot have is ignored.
pub fn type_with_modifier(oid: u32, modifier: i32) -> Option<SqlType> {
    Some(with_modifier(any_type_with_oid(oid)?, modifier))
}

/// Spells a type so that SQL reads it back the same. Plain `character` would have a length of one.
pub fn shown_type(sql_type: SqlType) -> String {
    match sql_type.element().unwrap_or(sql_type) {
        SqlType::Char(None) => sql_type.to_string().replace("character", "bpchar"),
        _ => sql_type.to_string(),
    }
}

/// Spells a type as `format_type` does.
pub fn type_name(oid: u32, modifier: Option<i32>) -> Option<String> {
    if let Some((_, name)) = PSEUDO_TYPES.iter().find(|(known, _)| *known == oid) {
        return Some(quoted_if_needed(name));
    }
    match modifier {
        Some(modifier) => type_with_modifier(oid, modifier).map(shown_type),
        None => any_type_with_oid(oid).map(SqlType::name),
    }
}

/// Finds a type of which users may give values, by its name in `pg_type`.
pub fn type_with_internal_name(name: &str) -> Option<SqlType> {
    let find = |name: &str| TYPES.iter().find(|entry| entry.name == name);
    let sql_type = match name.strip_prefix('_') {
        Some(element_name) => find(element_name)?.sql_type.array(),
        None => find(name)?.sql_type,
    };
    Some(sql_type).filter(accepts_input)
}

/// Gives a type's name in `pg_type`.
pub fn catalog_name(sql_type: SqlType) -> String {
    let name = internal_name(sql_type);
    match sql_type {
        SqlType::Array(_) => format!("_{name}"),
        _ => name.into(),
    }
}

/// Gives a type's name in `pg_type`, or for an array that of its elements.
pub fn internal_name(sql_type: SqlType) -> &'static str {
    entry_of(sql_type).name
}
