//! How PostgreSQL's catalog and wire describe each type.

use covey_storage::values::{Element, IntervalFields, Numeric, Opaque, Places, Registry, SqlType};

use super::{INTERVAL, NUMERIC, RECORD, TIME, TIMESTAMP, TIMESTAMPTZ, is_same_kind};

pub struct WireType {
    pub oid: u32,
    /// -1 if it varies.
    pub size_bytes: i16,
    /// -1 if there is none.
    pub modifier: i32,
}

/// A type with its OID, that of its array or 0, its size, and its name in `pg_type`.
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
    (
        SqlType::Vector(Element(&SqlType::SmallInt)),
        22,
        0,
        -1,
        "int2vector",
    ),
    (
        SqlType::Vector(Element(&SqlType::Oid)),
        30,
        0,
        -1,
        "oidvector",
    ),
    (SqlType::Opaque(Opaque::Xid), 28, 1011, 4, "xid"),
    (
        SqlType::Opaque(Opaque::NodeTree),
        194,
        0,
        -1,
        "pg_node_tree",
    ),
    (SqlType::Opaque(Opaque::Inet), 869, 1041, -1, "inet"),
    (SqlType::Opaque(Opaque::AclItem), 1033, 1034, 12, "aclitem"),
    (SqlType::Opaque(Opaque::Void), 2278, 0, 4, "void"),
    (SqlType::Opaque(Opaque::Lsn), 3220, 3221, 8, "pg_lsn"),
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
    (
        SqlType::Reg(Registry::Procedure),
        2202,
        2207,
        4,
        "regprocedure",
    ),
    (SqlType::Reg(Registry::Class), 2205, 2210, 4, "regclass"),
    (SqlType::Reg(Registry::Type), 2206, 2211, 4, "regtype"),
    (RECORD, 2249, 2287, -1, "record"),
    (SqlType::Uuid, 2950, 2951, 16, "uuid"),
    (SqlType::Jsonb, 3802, 3807, -1, "jsonb"),
    (
        SqlType::Reg(Registry::Namespace),
        4089,
        4090,
        4,
        "regnamespace",
    ),
    (SqlType::Reg(Registry::Role), 4096, 4097, 4, "regrole"),
];

pub const UNKNOWN_OID: u32 = 705;
pub const ANY_OID: u32 = 2276;
pub const ANY_ARRAY_OID: u32 = 2277;
pub const ANY_ELEMENT_OID: u32 = 2283;
/// No value has one of these.
pub const PSEUDO_TYPES: [(u32, &str); 4] = [
    (UNKNOWN_OID, "unknown"),
    (ANY_OID, "any"),
    (ANY_ARRAY_OID, "anyarray"),
    (ANY_ELEMENT_OID, "anyelement"),
];
const HEADER_BYTES: i32 = 4;

/// For an array, that of its elements.
fn entry(sql_type: SqlType) -> &'static Entry {
    let single = if let SqlType::Array(element) = sql_type {
        *element.0
    } else {
        sql_type
    };
    TYPES
        .iter()
        .find(|entry| is_same_kind(entry.0, single))
        .expect("every type is listed")
}

fn modifier(sql_type: SqlType) -> i32 {
    /// Of years, months, days, hours, minutes and seconds.
    const FIELD_BITS: [i32; 6] = [1 << 2, 1 << 1, 1 << 3, 1 << 10, 1 << 11, 1 << 12];
    match sql_type {
        SqlType::Varchar(Some(length)) | SqlType::Char(Some(length)) => {
            length.cast_signed() + HEADER_BYTES
        }
        SqlType::Numeric(Numeric {
            precision,
            scale,
            places: Places::Declared,
        }) => (i32::from(precision) << 16 | i32::from(scale)) + HEADER_BYTES,
        SqlType::Time(Some(places))
        | SqlType::Timestamp(Some(places))
        | SqlType::TimestampTz(Some(places)) => places.into(),
        SqlType::Interval(Some(IntervalFields {
            first,
            last,
            places,
        })) => {
            let fields = if (first, last) == (0, 5) {
                0x7fff
            } else {
                FIELD_BITS[first.into()..=last.into()].iter().sum()
            };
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
            SqlType::Array(_) if array_oid == 0 => Self::of(super::TEXT_ARRAY),
            SqlType::Array(_) => Self {
                oid: array_oid,
                size_bytes: -1,
                modifier,
            },
            _ => Self {
                oid,
                size_bytes,
                modifier,
            },
        }
    }
}

pub fn all_types() -> impl Iterator<Item = SqlType> {
    TYPES.iter().flat_map(|entry| {
        [entry.0]
            .into_iter()
            .chain((entry.2 != 0).then(|| entry.0.array()))
    })
}

/// The others are only shown: covey neither checks their text, nor has their operators.
fn may_be_written(sql_type: &SqlType) -> bool {
    !matches!(sql_type.element().unwrap_or(*sql_type), SqlType::Opaque(kind) if kind != Opaque::AclItem)
}

fn with_oid(oid: u32) -> Option<SqlType> {
    let entry = TYPES
        .iter()
        .find(|entry| entry.1 == oid || entry.2 == oid && oid != 0)?;
    Some(if entry.1 == oid {
        entry.0
    } else {
        entry.0.array()
    })
}

pub fn type_with_oid(oid: u32) -> Option<SqlType> {
    with_oid(oid).filter(may_be_written)
}

/// A modifier that the type cannot have is ignored.
pub fn type_with_modifier(oid: u32, wanted: i32) -> Option<SqlType> {
    let whole = with_oid(oid)?;
    let (length, places) = (
        u32::try_from(wanted.saturating_sub(HEADER_BYTES)).ok(),
        u8::try_from(wanted & 0xffff).ok(),
    );
    let single = match whole
        .element()
        .filter(|_| matches!(whole, SqlType::Array(_)))
        .unwrap_or(whole)
    {
        SqlType::Varchar(_) => SqlType::Varchar(length),
        SqlType::Char(_) => SqlType::Char(length),
        SqlType::Numeric(_) if let Some(digits) = length => SqlType::Numeric(Numeric {
            precision: (digits >> 16) as u8,
            scale: digits as u8,
            places: Places::Declared,
        }),
        SqlType::Time(_) => SqlType::Time(places),
        SqlType::Timestamp(_) => SqlType::Timestamp(places),
        SqlType::TimestampTz(_) => SqlType::TimestampTz(places),
        SqlType::Interval(_) => {
            let ranges = (0..6).flat_map(|first| {
                (first..6).map(move |last| IntervalFields {
                    first,
                    last,
                    places,
                })
            });
            SqlType::Interval(
                ranges
                    .into_iter()
                    .find(|&fields| modifier(SqlType::Interval(Some(fields))) == wanted),
            )
        }
        other => other,
    };
    Some(if matches!(whole, SqlType::Array(_)) {
        single.array()
    } else {
        single
    })
}

/// As SQL would have it. Plain `character` has a length of one.
pub fn shown_type(sql_type: SqlType) -> String {
    match sql_type.element().unwrap_or(sql_type) {
        SqlType::Char(None) => sql_type.to_string().replace("character", "bpchar"),
        _ => sql_type.to_string(),
    }
}

pub fn type_name(oid: u32, modifier: Option<i32>) -> Option<String> {
    let pseudo = PSEUDO_TYPES
        .iter()
        .find(|(own, _)| *own == oid)
        .map(|(_, name)| crate::names::quoted_if_needed(name));
    pseudo.or_else(|| {
        modifier.map_or(with_oid(oid).map(SqlType::name), |modifier| {
            type_with_modifier(oid, modifier).map(shown_type)
        })
    })
}

pub fn type_with_internal_name(name: &str) -> Option<SqlType> {
    let named = |name: &str| {
        TYPES
            .iter()
            .find(|entry| entry.4 == name)
            .map(|entry| entry.0)
    };
    name.strip_prefix('_')
        .map_or_else(|| named(name), |element| named(element).map(SqlType::array))
        .filter(may_be_written)
}

/// Its name in `pg_type`.
pub fn catalog_name(sql_type: SqlType) -> String {
    format!(
        "{}{}",
        if matches!(sql_type, SqlType::Array(_)) {
            "_"
        } else {
            ""
        },
        internal_name(sql_type)
    )
}

/// For an array, that of its elements.
pub fn internal_name(sql_type: SqlType) -> &'static str {
    entry(sql_type).4
}
