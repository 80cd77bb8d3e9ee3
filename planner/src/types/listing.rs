//! How PostgreSQL's catalog and wire describe each type.

use covey_storage::values::{IntervalFields, Numeric, Places, Registry, SqlType};

use super::{INTERVAL, NUMERIC, RECORD, TIME, TIMESTAMP, TIMESTAMPTZ, is_same_kind};

pub struct WireType {
    pub oid: u32,
    /// -1 if it varies.
    pub size_bytes: i16,
    /// -1 if there is none.
    pub modifier: i32,
}

/// A type with its OID, that of its array, its size, and its name in `pg_type`.
type Entry = (SqlType, u32, u32, i16, &'static str);

const TYPES: &[Entry] = &[
    (SqlType::Boolean, 16, 1000, 1, "bool"),
    (SqlType::Bytes, 17, 1001, -1, "bytea"),
    (SqlType::Letter, 18, 1002, 1, "char"),
    (SqlType::Name, 19, 1003, 64, "name"),
    (SqlType::BigInt, 20, 1016, 8, "int8"),
    (SqlType::SmallInt, 21, 1005, 2, "int2"),
    (SqlType::Integer, 23, 1007, 4, "int4"),
    (SqlType::Reg(Registry::Proc), 24, 1008, 4, "regproc"),
    (SqlType::Text, 25, 1009, -1, "text"),
    (SqlType::Oid, 26, 1028, 4, "oid"),
    (SqlType::Json, 114, 199, -1, "json"),
    (SqlType::Real, 700, 1021, 4, "float4"),
    (SqlType::Double, 701, 1022, 8, "float8"),
    (SqlType::Char(None), 1042, 1014, -1, "bpchar"),
    (SqlType::Varchar(None), 1043, 1015, -1, "varchar"),
    (SqlType::Date, 1082, 1182, 4, "date"),
    (TIME, 1083, 1183, 8, "time"),
    (TIMESTAMP, 1114, 1115, 8, "timestamp"),
    (TIMESTAMPTZ, 1184, 1185, 8, "timestamptz"),
    (INTERVAL, 1186, 1187, 16, "interval"),
    (NUMERIC, 1700, 1231, -1, "numeric"),
    (SqlType::Reg(Registry::Procedure), 2202, 2207, 4, "regprocedure"),
    (SqlType::Reg(Registry::Class), 2205, 2210, 4, "regclass"),
    (SqlType::Reg(Registry::Type), 2206, 2211, 4, "regtype"),
    (RECORD, 2249, 2287, -1, "record"),
    (SqlType::Uuid, 2950, 2951, 16, "uuid"),
    (SqlType::Jsonb, 3802, 3807, -1, "jsonb"),
    (SqlType::Reg(Registry::Namespace), 4089, 4090, 4, "regnamespace"),
    (SqlType::Reg(Registry::Role), 4096, 4097, 4, "regrole"),
];

/// For an array, that of its elements.
fn entry(sql_type: SqlType) -> &'static Entry {
    let single = sql_type.element().unwrap_or(sql_type);
    TYPES.iter().find(|entry| is_same_kind(entry.0, single)).expect("every type is listed")
}

fn modifier(sql_type: SqlType) -> i32 {
    const HEADER_BYTES: i32 = 4;
    /// Of years, months, days, hours, minutes and seconds.
    const FIELD_BITS: [i32; 6] = [1 << 2, 1 << 1, 1 << 3, 1 << 10, 1 << 11, 1 << 12];
    match sql_type {
        SqlType::Varchar(Some(length)) | SqlType::Char(Some(length)) => length.cast_signed() + HEADER_BYTES,
        SqlType::Numeric(Numeric { precision, scale, places: Places::Declared }) => {
            (i32::from(precision) << 16 | i32::from(scale)) + HEADER_BYTES
        }
        SqlType::Time(Some(places)) | SqlType::Timestamp(Some(places)) | SqlType::TimestampTz(Some(places)) => {
            places.into()
        }
        SqlType::Interval(Some(IntervalFields { first, last, places })) => {
            let fields =
                if (first, last) == (0, 5) { 0x7fff } else { FIELD_BITS[first.into()..=last.into()].iter().sum() };
            fields << 16 | places.map_or(0xffff, i32::from)
        }
        SqlType::Array(element) => modifier(*element.0),
        _ => -1,
    }
}

impl WireType {
    pub fn of(sql_type: SqlType) -> Self {
        let (&(_, oid, array_oid, size_bytes, _), modifier) = (entry(sql_type), modifier(sql_type));
        match sql_type {
            SqlType::Array(_) => Self { oid: array_oid, size_bytes: -1, modifier },
            _ => Self { oid, size_bytes, modifier },
        }
    }
}

pub(crate) fn all_types() -> impl Iterator<Item = SqlType> {
    TYPES.iter().flat_map(|entry| [entry.0, entry.0.array()])
}

pub fn type_with_oid(oid: u32) -> Option<SqlType> {
    let entry = TYPES.iter().find(|entry| entry.1 == oid || entry.2 == oid)?;
    Some(if entry.1 == oid { entry.0 } else { entry.0.array() })
}

pub(crate) fn type_with_internal_name(name: &str) -> Option<SqlType> {
    let named = |name: &str| TYPES.iter().find(|entry| entry.4 == name).map(|entry| entry.0);
    name.strip_prefix('_').map_or_else(|| named(name), |element| named(element).map(SqlType::array))
}

/// For an array, that of its elements.
pub(crate) fn internal_name(sql_type: SqlType) -> &'static str {
    entry(sql_type).4
}
