//! Writes constants as SQL.

use arrow::datatypes::{DataType, IntervalMonthDayNano};
use covey_sql::names::quoted;
use covey_sql::types::{INTERVAL, NUMERIC, SqlType, Style, TIMESTAMP, numeric, write_text};
use covey_storage::values::array::array_type;
use covey_storage::values::record::{RecordField, RecordType};
use covey_storage::values::{DAY_MICROS, Decimal, FixedPoint, Numeric};
use datafusion::scalar::ScalarValue;

use super::fragment::{Precedence, Sql};

/// Returns the plainest SQL type whose values are held in this Arrow type.
pub(super) fn sql_type_of(data_type: &DataType) -> Option<SqlType> {
    Some(match data_type {
        DataType::Boolean => SqlType::Boolean,
        DataType::Int16 => SqlType::SmallInt,
        DataType::Int32 => SqlType::Integer,
        DataType::Int64 | DataType::UInt64 => SqlType::BigInt,
        DataType::Float32 => SqlType::Real,
        DataType::Float64 => SqlType::Double,
        DataType::Decimal128(precision, scale) => SqlType::Numeric(Numeric::Computed(FixedPoint {
            precision: *precision,
            scale: scale.unsigned_abs(),
        })),
        DataType::LargeBinary => NUMERIC,
        DataType::Utf8 | DataType::Utf8View | DataType::LargeUtf8 => SqlType::Text,
        DataType::Binary | DataType::BinaryView => SqlType::Bytes,
        DataType::Date32 => SqlType::Date,
        DataType::Timestamp(..) => TIMESTAMP,
        DataType::Interval(_) => INTERVAL,
        _ => return None,
    })
}

/// Returns the plainest SQL type for an Arrow type, which may be that of an array or a row.
#[recursive::recursive]
fn nested_type_of(data_type: &DataType) -> Option<SqlType> {
    let DataType::Struct(fields) = data_type else {
        return sql_type_of(data_type);
    };
    if let DataType::List(element) = fields.first()?.data_type()
        && *data_type == array_type(element.data_type().clone())
    {
        return Some(nested_type_of(element.data_type())?.array());
    }
    let mut shape = Vec::new();
    for field in fields {
        shape.push(RecordField {
            name: field.name().clone(),
            sql_type: nested_type_of(field.data_type())?,
        });
    }
    RecordType::new(vec![shape]).ok().map(SqlType::Record)
}

/// Writes a constant. Several SQL types share an Arrow type, as `time` and `bigint` do, so
/// `context` gives the type of what the constant is compared with or passed as, if known.
pub(super) fn literal(value: &ScalarValue, context: Option<SqlType>) -> Sql {
    if value.is_null() {
        return Sql::atom("NULL");
    }
    if let Some(SqlType::Interval(_)) = context
        && let Some(interval) = interval_of_span(value)
    {
        return literal(&interval, None);
    }
    // A text is written as it is stored, without the padding of a `char(n)`.
    let refined =
        context.filter(|context| !context.is_text() && context.arrow() == value.data_type());
    refined
        .and_then(|sql_type| typed_literal(value, sql_type))
        .or_else(|| typed_literal(value, sql_type_of(&value.data_type())?))
        .unwrap_or_else(|| untyped_literal(value))
}

/// Writes a constant with no cast, since its type can only be guessed.
fn untyped_literal(value: &ScalarValue) -> Sql {
    let text = nested_type_of(&value.data_type()).and_then(|sql_type| text_as(value, sql_type));
    Sql::atom(quoted_text(&text.unwrap_or_else(|| value.to_string())))
}

/// Gives a constant's text as a value of this type, if Arrow can cast it to that.
fn text_as(value: &ScalarValue, sql_type: SqlType) -> Option<String> {
    let array = value.cast_to(&sql_type.arrow()).ok()?.to_array().ok()?;
    let mut text = String::new();
    write_text(&mut text, &array, 0, sql_type, &Style::STORED).ok()?;
    Some(text)
}

/// Intervals are compared by their spans in microseconds. This makes an interval of such a span.
fn interval_of_span(span: &ScalarValue) -> Option<ScalarValue> {
    let &ScalarValue::Decimal128(Some(micros), _, 0) = span else {
        return None;
    };
    let days = i32::try_from(micros / i128::from(DAY_MICROS)).ok()?;
    let micros = i64::try_from(micros % i128::from(DAY_MICROS)).ok()?;
    let interval = covey_storage::values::Interval {
        months: 0,
        days,
        micros,
    };
    let stored = IntervalMonthDayNano::from(interval);
    Some(ScalarValue::IntervalMonthDayNano(Some(stored)))
}

fn typed_literal(value: &ScalarValue, sql_type: SqlType) -> Option<Sql> {
    let text = if let ScalarValue::Decimal128(..) | ScalarValue::LargeBinary(_) = value
        && let SqlType::Numeric(_) = sql_type
    {
        // A constant has been given the scale of what it meets, so its trailing zeros mean nothing.
        numeric::to_text(&Decimal::at(&value.to_array().ok()?, 0).trimmed())
    } else {
        text_as(value, sql_type)?
    };
    let is_finite_number = sql_type.is_number() && text.ends_with(|c: char| c.is_ascii_digit());
    let sql = match sql_type {
        SqlType::Boolean if text == "t" => Sql::atom("true"),
        SqlType::Boolean => Sql::atom("false"),
        SqlType::Text => Sql::atom(quoted_text(&text)),
        _ if is_finite_number && text.starts_with('-') => Sql::new(text, Precedence::Sign),
        _ if is_finite_number => Sql::atom(text),
        _ => Sql::atom(quoted_text(&text)).cast(&sql_type.name()),
    };
    Some(sql.typed(Some(sql_type)))
}

/// Quotes a text. One with control characters is written with escapes, to keep it on one line.
pub(in crate::explain) fn quoted_text(text: &str) -> String {
    if !text.contains(char::is_control) {
        return quoted(text, '\'');
    }
    let mut escaped = String::new();
    for character in text.chars() {
        match character {
            '\\' => escaped.push_str("\\\\"),
            '\n' => escaped.push_str("\\n"),
            '\r' => escaped.push_str("\\r"),
            '\t' => escaped.push_str("\\t"),
            _ if character.is_control() => {
                escaped.push_str(&format!("\\u{:04x}", u32::from(character)));
            }
            _ => escaped.push(character),
        }
    }
    format!("E{}", quoted(&escaped, '\''))
}
