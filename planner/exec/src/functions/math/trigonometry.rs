//! Trigonometric and hyperbolic functions.

use std::f64::consts::PI;

use covey_sql::error::{Result, bail};

use crate::functions::declaration::Function;

pub(crate) static FUNCTIONS: &[&Function] = &[
    &Function::row("pi", &|| PI),
    &Function::row("degrees", &|x: f64| x / (PI / 180.0)),
    &Function::row("radians", &f64::to_radians),
    &Function::row("sin", &|x: f64| finite(x).map(f64::sin)),
    &Function::row("cos", &|x: f64| finite(x).map(f64::cos)),
    &Function::row("tan", &|x: f64| finite(x).map(f64::tan)),
    &Function::row("cot", &|x: f64| finite(x).map(|x| 1.0 / x.tan())),
    &Function::row("asin", &asin),
    &Function::row("acos", &acos),
    &Function::row("atan", &f64::atan),
    &Function::row("atan2", &f64::atan2),
    &Function::row("sind", &|x: f64| finite(x).map(sine_of_degrees)),
    &Function::row("cosd", &|x: f64| finite(x).map(cosine_of_degrees)),
    &Function::row("tand", &|x: f64| finite(x).map(tangent_of_degrees)),
    &Function::row("cotd", &|x: f64| finite(x).map(cotangent_of_degrees)),
    &Function::row("asind", &|x: f64| asin(x).map(in_degrees)),
    &Function::row("acosd", &|x: f64| acos(x).map(in_degrees)),
    &Function::row("atand", &|x: f64| in_degrees(x.atan())),
    &Function::row("atan2d", &|y: f64, x: f64| in_degrees(y.atan2(x))),
    &Function::row("sinh", &f64::sinh),
    &Function::row("cosh", &f64::cosh),
    &Function::row("tanh", &f64::tanh),
    &Function::row("asinh", &libm::asinh),
    &Function::row("acosh", &|x: f64| {
        within(x, 1.0, f64::INFINITY).map(libm::acosh)
    }),
    &Function::row("atanh", &|x: f64| within(x, -1.0, 1.0).map(libm::atanh)),
];

/// Refuses a number outside a function's domain. NaN passes.
fn within(x: f64, min: f64, max: f64) -> Result<f64> {
    if x < min || x > max {
        bail!(NUMERIC_VALUE_OUT_OF_RANGE, "input is out of range");
    }
    Ok(x)
}

fn finite(x: f64) -> Result<f64> {
    within(x, f64::MIN, f64::MAX)
}

fn asin(x: f64) -> Result<f64> {
    within(x, -1.0, 1.0).map(f64::asin)
}

fn acos(x: f64) -> Result<f64> {
    within(x, -1.0, 1.0).map(f64::acos)
}

/// The result is exact where the sine is 0, a half or 1.
fn sine_of_degrees(degrees: f64) -> f64 {
    let within_turn = degrees % 360.0;
    let angle = within_turn.abs() % 180.0;
    let magnitude = match angle.min(180.0 - angle) {
        30.0 => 0.5,
        acute => acute.to_radians().sin(),
    };
    let is_positive = (within_turn < 0.0) == (within_turn.abs() > 180.0);
    without_negative_zero(if is_positive { magnitude } else { -magnitude })
}

fn cosine_of_degrees(degrees: f64) -> f64 {
    sine_of_degrees(90.0 - degrees % 360.0)
}

fn tangent_of_degrees(degrees: f64) -> f64 {
    without_negative_zero(sine_of_degrees(degrees) / cosine_of_degrees(degrees))
}

fn cotangent_of_degrees(degrees: f64) -> f64 {
    without_negative_zero(cosine_of_degrees(degrees) / sine_of_degrees(degrees))
}

fn without_negative_zero(x: f64) -> f64 {
    x + 0.0
}

/// The result is exact at the multiples of 15.
fn in_degrees(radians: f64) -> f64 {
    let degrees = radians.to_degrees();
    let nearest_multiple = (degrees / 15.0).round() * 15.0;
    if (degrees - nearest_multiple).abs() <= nearest_multiple.abs() * 2.0 * f64::EPSILON {
        nearest_multiple
    } else {
        degrees
    }
}
