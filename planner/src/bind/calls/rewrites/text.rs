//! The operators and functions of text that are written in terms of others.

use std::sync::Arc;

use covey_exec::functions::declaration::{Function, Parameter, Returns, Signature, signature};
use covey_exec::functions::pattern::REGEXP_LIKE;
use covey_exec::functions::text::CHECK_LENGTH;
use covey_exec::functions::text::case::LOWER;
use covey_exec::functions::text::like::LIKE_ESCAPE;
use covey_sql::error::Result;
use covey_sql::types::SqlType::{Boolean, Char, Integer, Text};
use covey_sql::types::Style;
use datafusion::functions::{string, unicode};
use datafusion::logical_expr::{Operator, ScalarUDF, binary_expr};

use super::Rewrite::{Pure, WithBinder};
use crate::bind::Binder;
use crate::bind::calls::exact_pattern::only_match;
use crate::bind::calls::unpack;
use crate::bind::expr::Typed;
use crate::bind::expr::cast::output_text;

pub(super) static FUNCTIONS: &[&Function] = &[
    &Function::rewrite("||", &[signature(&[Text, Text], Text)], &Pure(join)),
    &Function::rewrite("concat", CONCAT, &WithBinder(concat)).stable(),
    &Function::rewrite("concat_ws", CONCAT_WS, &WithBinder(concat_with_separator)).stable(),
    &Function::rewrite(
        "octet_length",
        &[signature(&[Char(None)], Integer)],
        &Pure(padded_length),
    ),
    &Function::rewrite("lpad", PAD, &Pure(|args| pad(unicode::lpad(), args))),
    &Function::rewrite("rpad", PAD, &Pure(|args| pad(unicode::rpad(), args))),
    &Function::rewrite("~~", MATCH, &Pure(like)),
    &Function::rewrite("~~*", MATCH, &Pure(like_in_any_case)),
    &Function::rewrite("!~~", MATCH, &Pure(|args| not(like(args)))),
    &Function::rewrite("!~~*", MATCH, &Pure(|args| not(like_in_any_case(args)))),
    &Function::rewrite("~", MATCH, &Pure(regex)),
    &Function::rewrite("~*", MATCH, &Pure(regex_in_any_case)),
    &Function::rewrite("!~", MATCH, &Pure(|args| not(regex(args)))),
    &Function::rewrite("!~*", MATCH, &Pure(|args| not(regex_in_any_case(args)))),
];

const ONE_OR_MORE: Parameter = Parameter::Rest { min_count: 1 };
const CONCAT: &[Signature] = &[Signature::general(&[ONE_OR_MORE], Returns::Is(Text))];
const CONCAT_WS: &[Signature] = &[Signature::general(
    &[Parameter::Is(Text), ONE_OR_MORE],
    Returns::Is(Text),
)];
const PAD: &[Signature] = &[
    signature(&[Text, Integer], Text),
    signature(&[Text, Integer, Text], Text),
];
/// A `char(n)` has a signature of its own, since a pattern sees its padding and a cast drops that.
const MATCH: &[Signature] = &[
    signature(&[Text, Text], Boolean),
    signature(&[Char(None), Text], Boolean),
];

fn join(args: Vec<Typed>) -> Typed {
    let [left, right] = unpack(args);
    let joined = binary_expr(left.expr, Operator::StringConcat, right.expr);
    Typed::new(joined, Text)
}

fn concat(binder: &mut Binder, args: Vec<Typed>) -> Result<Typed> {
    Ok(of_output_texts(string::concat(), args, binder.style()))
}

fn concat_with_separator(binder: &mut Binder, args: Vec<Typed>) -> Result<Typed> {
    Ok(of_output_texts(string::concat_ws(), args, binder.style()))
}

fn of_output_texts(function: Arc<ScalarUDF>, args: Vec<Typed>, style: &Style) -> Typed {
    let texts = args.into_iter().map(|arg| output_text(arg, style));
    Typed::fusion(function, texts, Text)
}

/// Gives a `char(n)` back the trailing spaces that it is kept without.
fn padded(text: Typed) -> Typed {
    output_text(text, &Style::STORED)
}

fn padded_length(args: Vec<Typed>) -> Typed {
    let [text] = unpack(args);
    Typed::fusion(string::octet_length(), [padded(text)], Integer)
}

fn pad(function: Arc<ScalarUDF>, mut args: Vec<Typed>) -> Typed {
    args[1] = Typed::call(&CHECK_LENGTH, [args[1].clone()], Integer);
    Typed::fusion(function, args, Text)
}

fn not(predicate: Typed) -> Typed {
    Typed::boolean(!predicate.expr)
}

/// Checks a pattern's escapes, and writes them as Arrow's kernel reads them.
fn like_pattern(pattern: Typed) -> Typed {
    Typed::call(&LIKE_ESCAPE, [pattern, Typed::text("\\")], Text)
}

fn like(args: Vec<Typed>) -> Typed {
    let [value, pattern] = unpack(args);
    Typed::boolean(padded(value).expr.like(like_pattern(pattern).expr))
}

/// DataFusion's `ILIKE` folds case by other rules than `lower` does.
fn like_in_any_case(args: Vec<Typed>) -> Typed {
    let [value, pattern] = unpack(args);
    let value = Typed::call(&LOWER, [padded(value)], Text);
    let pattern = Typed::call(&LOWER, [like_pattern(pattern)], Text);
    Typed::boolean(value.expr.like(pattern.expr))
}

fn regex(args: Vec<Typed>) -> Typed {
    let [value, pattern] = unpack(args);
    match pattern.constant_text().and_then(only_match) {
        Some(text) => Typed::boolean(padded(value).expr.eq(Typed::text(text).expr)),
        None => regexp_like(value, pattern, "s"),
    }
}

fn regex_in_any_case(args: Vec<Typed>) -> Typed {
    let [value, pattern] = unpack(args);
    regexp_like(value, pattern, "si")
}

fn regexp_like(value: Typed, pattern: Typed, flags: &str) -> Typed {
    let args = [padded(value), pattern, Typed::text(flags)];
    Typed::call(&REGEXP_LIKE, args, Boolean)
}
