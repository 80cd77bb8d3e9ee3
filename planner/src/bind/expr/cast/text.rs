//! Builds the casts to and from the types of text.

use covey_exec::functions::cast as casts;
use covey_exec::functions::text::SUBSTRING;
use covey_sql::types::{SqlType, Style, shown_as_stored, without_modifier};
use datafusion::functions::string::rtrim;
use datafusion::logical_expr::cast;

use super::Strength;
use crate::bind::expr::Typed;
use crate::plan::expr::{case, fold, text};

pub(super) fn from_text(value: Typed, target: SqlType, style: &Style) -> Typed {
    let call = casts::FROM_TEXT.call(target);
    Typed::of_call(call.with_style(casts::style_for(target, style)), [value])
}

/// Gives a value's text as it is output, which for `char(n)` has the padding.
pub(in crate::bind) fn output_text(value: Typed, style: &Style) -> Typed {
    match value.sql_type {
        shown_as_stored!() => value.labelled(SqlType::Text),
        source => {
            let call = casts::TO_TEXT.call(SqlType::Text);
            Typed::of_call(call.with_style(casts::style_for(source, style)), [value])
        }
    }
}

/// Casts any value to one of the types of text. Only an explicit cast may cut it short.
pub(super) fn to_text(value: Typed, target: SqlType, strength: Strength, style: &Style) -> Typed {
    let source = value.sql_type;
    let value = as_text(value, style);
    match target {
        SqlType::Varchar(Some(length)) | SqlType::Char(Some(length))
            if strength == Strength::Explicit =>
        {
            let start = Typed::integer(1);
            let length = Typed::integer(length.cast_signed());
            let prefix = Typed::call(&SUBSTRING, [value, start, length], SqlType::Text);
            to_text(prefix, without_modifier(target), strength, style).labelled(target)
        }
        SqlType::Varchar(Some(_)) | SqlType::Char(Some(_)) | SqlType::Name | SqlType::Letter => {
            Typed::call(&casts::FIT_LENGTH, [value], target)
        }
        SqlType::Char(None) if !matches!(source, SqlType::Char(_)) => {
            Typed::fusion(rtrim(), [value, Typed::text(" ")], target)
        }
        _ => value.labelled(target),
    }
}

/// Gives the text that a cast makes of a value, before that is fitted to a length.
fn as_text(value: Typed, style: &Style) -> Typed {
    if value.sql_type.is_text() {
        return value;
    }
    if value.sql_type == SqlType::Boolean {
        let branches = vec![
            (value.expr.clone(), text("true")),
            (fold(!value.expr), text("false")),
        ];
        let null = Typed::null(SqlType::Text).expr;
        return Typed::new(case(branches, null), SqlType::Text);
    }
    let output = output_text(value.clone(), style);
    if output.expr != value.expr {
        return output;
    }
    // The value is stored as this text, but compares otherwise. The cast keeps the two from being
    // taken for one key.
    Typed::new(cast(output.expr, SqlType::Text.arrow()), SqlType::Text)
}
