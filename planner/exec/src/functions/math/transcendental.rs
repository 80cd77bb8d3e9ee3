//! Roots, exponentials, logarithms and powers of numerics.

use covey_sql::types::numeric::transcendental::{exp, ln, log, power, square_root};
use covey_storage::values::Decimal;

use crate::functions::declaration::Function;

pub(crate) static FUNCTIONS: &[&Function] = &[
    &Function::row("sqrt", &|x: Decimal| square_root(&x)),
    &Function::row("exp", &|x: Decimal| exp(&x)).seldom_fails(),
    &Function::row("ln", &|x: Decimal| ln(&x)),
    &Function::row("log10", &|x: Decimal| log(&Decimal::from(10_i64), &x)).with_aliases(&["log"]),
    &Function::row("log", &|base: Decimal, x: Decimal| log(&base, &x)),
    &Function::row("power", &|base: Decimal, exponent: Decimal| {
        power(&base, &exponent)
    })
    .with_aliases(&["pow", "^"]),
];
