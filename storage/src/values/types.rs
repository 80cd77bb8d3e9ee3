//! SQL's types, and the Arrow types in which their values are kept.

use std::collections::HashSet;
use std::fmt;
use std::sync::LazyLock;

use arrow::datatypes::{DataType, IntervalUnit, TimeUnit};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::array::array_type;
use super::decimal::{SMALL_DIGITS, VARIABLE_NUMERIC};
use super::format_1::StoredNumeric;
use super::record::RecordType;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum SqlType {
    Boolean,
    SmallInt,
    Integer,
    BigInt,
    Real,
    Double,
    Numeric(Numeric),
    Text,
    Varchar(Option<u32>),
    /// Text that is kept without its trailing spaces, which are put back for output.
    Char(Option<u32>),
    /// Days since 1970. The least and greatest values are the infinities.
    Date,
    /// Microseconds since 1970. The least and greatest values are the infinities.
    Timestamp(Option<u8>),
    /// A `Timestamp` in UTC. The modifier of each type of time is the number of decimal places of
    /// its seconds.
    TimestampTz(Option<u8>),
    /// Microseconds since midnight.
    Time(Option<u8>),
    Interval(Option<IntervalFields>),
    Name,
    /// PostgreSQL's `"char"`.
    Letter,
    Bytes,
    Uuid,
    /// JSON, kept as it was written.
    Json,
    /// JSON, kept in the binary form of [`jsonb`](super::jsonb).
    Jsonb,
    /// A path through JSON, kept in the form in which it is output.
    JsonPath,
    Oid,
    /// A `reg*` type, whose values are kept as the OID, a space and the name.
    Reg(Registry),
    /// An array, whose columns are as [`array`](super::array) says.
    Array(Element),
    /// A row value, which no column of a table holds.
    Record(RecordType),
    /// `int2vector` or `oidvector`, which only the catalog has. A vector is kept as an array that
    /// starts at 0.
    Vector(Element),
    /// A type whose values are kept in the form in which they are output.
    Opaque(Opaque),
}

/// The types that only PostgreSQL's catalog and its functions have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Opaque {
    AclItem,
    Inet,
    Lsn,
    NodeTree,
    Void,
    Xid,
}

/// What a value of a `reg*` type names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Registry {
    Class,
    Type,
    Namespace,
    Role,
    Proc,
    Procedure,
}

/// An interval's modifier, as in `interval day to second(3)`. Fields count from 0, for years, to 5,
/// for seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct IntervalFields {
    pub first: u8,
    pub last: u8,
    /// The decimal places of a second that are kept.
    #[serde(rename = "places")]
    pub precision: Option<u8>,
}

impl IntervalFields {
    /// Writes what follows the word `interval` in the type's name.
    fn write_modifier(self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const FIELDS: [&str; 6] = ["year", "month", "day", "hour", "minute", "second"];
        let first = FIELDS[usize::from(self.first)];
        let last = FIELDS[usize::from(self.last)];
        let has_all_fields = first == "year" && last == "second";
        if first == last {
            write!(f, " {first}")?;
        } else if !has_all_fields {
            write!(f, " {first} to {last}")?;
        }
        if let Some(precision) = self.precision {
            write!(f, "({precision})")?;
        }
        Ok(())
    }
}

/// The type of an array's elements. Each is made once and kept, so that types can be copied freely.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(transparent)]
pub struct Element {
    pub sql_type: &'static SqlType,
}

impl Element {
    pub const fn new(sql_type: &'static SqlType) -> Self {
        Self { sql_type }
    }
}

impl From<SqlType> for Element {
    fn from(sql_type: SqlType) -> Self {
        static KNOWN: LazyLock<Mutex<HashSet<&'static SqlType>>> = LazyLock::new(Mutex::default);
        let mut known = KNOWN.lock();
        if let Some(&interned) = known.get(&sql_type) {
            return Self::new(interned);
        }
        let interned = Box::leak(Box::new(sql_type));
        known.insert(interned);
        Self::new(interned)
    }
}

impl<'de> Deserialize<'de> for Element {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        SqlType::deserialize(deserializer).map(Self::from)
    }
}

/// What a `numeric` type says of its values' digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "StoredNumeric")]
pub enum Numeric {
    /// With no modifier, each value has a size and a scale of its own.
    Bare,
    /// The user wrote `numeric(precision, scale)`, to which values are rounded.
    Declared { precision: u16, scale: i16 },
    /// Clients see no modifier, but the types that a value is computed from prove its digits.
    Computed(FixedPoint),
}

/// Every finite value has exactly `scale` decimal places, and at most `precision` digits in all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FixedPoint {
    pub precision: u8,
    pub scale: u8,
}

impl FixedPoint {
    /// Gives `None` if that many digits do not fit a fixed-point column.
    pub fn with_digits(whole_digits: u32, scale: u32) -> Option<Self> {
        let precision = whole_digits.checked_add(scale)?.max(1);
        (precision <= SMALL_DIGITS.into()).then_some(Self {
            precision: precision as u8,
            scale: scale as u8,
        })
    }

    pub fn whole_digits(self) -> u8 {
        self.precision - self.scale
    }
}

impl Numeric {
    /// Gives the type of a result that is known to have this scale, and no more whole digits.
    pub fn computed(whole_digits: u32, scale: u32) -> Self {
        FixedPoint::with_digits(whole_digits, scale).map_or(Self::Bare, Self::Computed)
    }

    /// Gives the digits of a type whose columns are fixed-point, or `None` if they are variable.
    pub fn fixed_point(self) -> Option<FixedPoint> {
        match self {
            Self::Bare => None,
            Self::Declared { precision, scale } => {
                let scale = u16::try_from(scale).ok()?;
                FixedPoint::with_digits(precision.checked_sub(scale)?.into(), scale.into())
            }
            Self::Computed(digits) => Some(digits),
        }
    }
}

impl SqlType {
    pub fn arrow(self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::SmallInt => DataType::Int16,
            Self::Integer => DataType::Int32,
            Self::BigInt | Self::Time(_) | Self::Oid => DataType::Int64,
            Self::Real => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Numeric(numeric) => match numeric.fixed_point() {
                Some(digits) => DataType::Decimal128(digits.precision, digits.scale.cast_signed()),
                None => VARIABLE_NUMERIC,
            },
            Self::Text
            | Self::Varchar(_)
            | Self::Char(_)
            | Self::Name
            | Self::Letter
            | Self::Json
            | Self::JsonPath
            | Self::Reg(_)
            | Self::Opaque(_) => DataType::Utf8View,
            Self::Bytes | Self::Uuid | Self::Jsonb => DataType::BinaryView,
            Self::Array(element) | Self::Vector(element) => {
                array_type(element.sql_type.member().arrow())
            }
            Self::Record(record_type) => record_type.arrow(),
            Self::Date => DataType::Date32,
            Self::Timestamp(_) | Self::TimestampTz(_) => {
                DataType::Timestamp(TimeUnit::Microsecond, None)
            }
            Self::Interval(_) => DataType::Interval(IntervalUnit::MonthDayNano),
        }
    }

    /// PostgreSQL's name for the type, with no modifier.
    pub fn name(self) -> String {
        let name = match self {
            Self::Boolean => "boolean",
            Self::SmallInt => "smallint",
            Self::Integer => "integer",
            Self::BigInt => "bigint",
            Self::Real => "real",
            Self::Double => "double precision",
            Self::Numeric(_) => "numeric",
            Self::Text => "text",
            Self::Varchar(_) => "character varying",
            Self::Char(_) => "character",
            Self::Date => "date",
            Self::Timestamp(_) => "timestamp without time zone",
            Self::TimestampTz(_) => "timestamp with time zone",
            Self::Time(_) => "time without time zone",
            Self::Interval(_) => "interval",
            Self::Name => "name",
            Self::Letter => "\"char\"",
            Self::Bytes => "bytea",
            Self::Uuid => "uuid",
            Self::Json => "json",
            Self::Jsonb => "jsonb",
            Self::JsonPath => "jsonpath",
            Self::Oid => "oid",
            Self::Reg(registry) => return format!("reg{registry:?}").to_lowercase(),
            Self::Array(element) => return element.sql_type.name() + "[]",
            Self::Record(_) => "record",
            Self::Vector(element) if *element.sql_type == Self::Oid => "oidvector",
            Self::Vector(_) => "int2vector",
            Self::Opaque(Opaque::Lsn) => "pg_lsn",
            Self::Opaque(Opaque::NodeTree) => "pg_node_tree",
            Self::Opaque(other) => return format!("{other:?}").to_lowercase(),
        };
        name.into()
    }

    /// The type of an array of this type. An array of arrays has the same type as its elements.
    pub fn array(self) -> Self {
        match self {
            Self::Array(element) | Self::Vector(element) => Self::Array(element),
            // Each element keeps its own digits.
            Self::Numeric(Numeric::Computed(_)) => Self::Numeric(Numeric::Bare).array(),
            element => Self::Array(element.into()),
        }
    }

    pub fn element(self) -> Option<Self> {
        if let Self::Array(element) | Self::Vector(element) = self {
            Some(*element.sql_type)
        } else {
            None
        }
    }

    /// The type whose form the values of this one have as elements of an array or fields of a row.
    /// That form does not depend on a modifier, which the array's type may lose: a numeric is
    /// variable, and a `char(n)` has its padding.
    pub fn member(self) -> Self {
        match self {
            Self::Numeric(_) => Self::Numeric(Numeric::Bare),
            Self::Char(_) => Self::Text,
            other => other,
        }
    }

    /// Whether its values hold other values.
    pub fn is_nested(self) -> bool {
        matches!(
            self,
            Self::Jsonb | Self::Array(_) | Self::Vector(_) | Self::Record(_)
        )
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Self::SmallInt | Self::Integer | Self::BigInt)
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Real | Self::Double)
    }

    pub fn is_number(self) -> bool {
        self.is_integer() || self.is_float() || matches!(self, Self::Numeric(_))
    }

    /// Whether it is a `numeric` whose values each have their own scale.
    pub fn is_variable_numeric(self) -> bool {
        matches!(self, Self::Numeric(numeric) if numeric.fixed_point().is_none())
    }

    pub fn is_text(self) -> bool {
        matches!(
            self,
            Self::Text | Self::Varchar(_) | Self::Char(_) | Self::Name | Self::Letter
        )
    }
}

impl fmt::Display for SqlType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name();
        match *self {
            Self::Varchar(Some(length)) | Self::Char(Some(length)) => write!(f, "{name}({length})"),
            Self::Numeric(Numeric::Declared { precision, scale }) => {
                write!(f, "{name}({precision},{scale})")
            }
            Self::Timestamp(Some(precision))
            | Self::TimestampTz(Some(precision))
            | Self::Time(Some(precision)) => {
                f.write_str(&name.replacen(' ', &format!("({precision}) "), 1))
            }
            Self::Interval(Some(fields)) => {
                f.write_str(&name)?;
                fields.write_modifier(f)
            }
            Self::Array(element) => write!(f, "{}[]", element.sql_type),
            _ => f.write_str(&name),
        }
    }
}
