//! The encoding of numerics keeps their digits and their order, and equal values hash alike.

use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array};
use bigdecimal::BigDecimal;
use itertools::Itertools;
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestCaseResult, TestRunner};

use super::decimal::{DecimalBuilder, FIXED_INFINITY, FIXED_NAN, decimal_keys};
use super::hash::hash_rows;
use super::{Decimal, Key, fingerprints};

fn check<S: Strategy>(inputs: S, property: impl Fn(S::Value) -> TestCaseResult) {
    let config = ProptestConfig {
        cases: 4000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    TestRunner::new(config).run(&inputs, property).unwrap();
}

/// Numbers on both sides of 38 digits. Long runs of one digit make them differ late.
fn numbers() -> impl Strategy<Value = BigDecimal> {
    let digits = "-?(0|[0-9]{1,45}|1{36,40}[0-2]{0,3}|[1-9]0{0,50})";
    let scales = prop_oneof![0..4_i64, 0..60_i64, Just(400_i64)];
    (digits, scales).prop_map(|(digits, scale)| BigDecimal::new(digits.parse().unwrap(), scale))
}

fn encoded(value: &Decimal) -> Vec<u8> {
    let mut bytes = Vec::new();
    value.encode(&mut bytes);
    bytes
}

fn column_of(value: &Decimal) -> ArrayRef {
    let mut values = DecimalBuilder::with_capacity(1);
    values.push(value);
    Arc::new(values.finish())
}

fn hash_of(column: ArrayRef) -> u32 {
    hash_rows(&[column]).unwrap()[0]
}

#[test]
fn a_value_comes_back_with_its_scale() {
    check(numbers(), |number| {
        let bytes = encoded(&Decimal::from_big(number.clone()));
        let decoded = Decimal::decode(&bytes).to_big().unwrap();
        prop_assert_eq!(
            decoded.as_bigint_and_exponent(),
            number.as_bigint_and_exponent()
        );
        Ok(())
    });
}

#[test]
fn keys_sort_by_value_and_bytes_then_by_scale() {
    check((numbers(), numbers()), |(left, right)| {
        let by_value = left.cmp(&right);
        let left = Decimal::from_big(left);
        let right = Decimal::from_big(right);
        prop_assert_eq!(left.key().cmp(&right.key()), by_value);
        let by_scale = left.scale().cmp(&right.scale());
        prop_assert_eq!(
            encoded(&left).cmp(&encoded(&right)),
            by_value.then(by_scale)
        );
        prop_assert!(Decimal::NegativeInfinity < left && left < Decimal::Infinity);
        Ok(())
    });
    assert!(Decimal::Infinity < Decimal::NaN);
}

#[test]
fn a_key_is_read_with_no_trailing_zeros() {
    check(numbers(), |number| {
        let value = Decimal::from_big(number);
        prop_assert_eq!(
            encoded(&Decimal::decode(&value.key())),
            encoded(&value.trimmed())
        );
        Ok(())
    });
}

#[test]
fn the_scale_changes_no_hash_key_or_fingerprint() {
    check((numbers(), 0..50_i64), |(number, zero_count)| {
        let padded = number.with_scale(number.fractional_digit_count() + zero_count);
        let padded = column_of(&Decimal::from_big(padded));
        let column = column_of(&Decimal::from_big(number));
        prop_assert_eq!(Key::of(&padded, 0), Key::of(&column, 0));
        let hash = hash_of(column.clone());
        prop_assert_eq!(hash_of(padded.clone()), hash);
        prop_assert_eq!(hash_of(Arc::new(decimal_keys(&column))), hash);
        let fingerprint = |column: ArrayRef| fingerprints(&[column], true).unwrap();
        prop_assert_eq!(fingerprint(padded), fingerprint(column));
        Ok(())
    });
}

#[test]
fn both_forms_hash_alike() {
    let unscaled = prop_oneof![
        -2000..2000_i128,
        -FIXED_INFINITY..FIXED_INFINITY,
        prop::sample::select(vec![-FIXED_INFINITY, FIXED_INFINITY, FIXED_NAN]),
    ];
    check((unscaled, 0..=38_u8), |(unscaled, scale)| {
        let fixed = Decimal128Array::from(vec![unscaled]);
        let fixed = fixed
            .with_precision_and_scale(38, scale.cast_signed())
            .unwrap();
        let variable = column_of(&Decimal::from_fixed(unscaled, scale));
        prop_assert_eq!(hash_of(Arc::new(fixed)), hash_of(variable));
        Ok(())
    });
}

#[test]
fn the_encoding_is_pinned() {
    let number = |text: &str| Decimal::from_big(text.parse().unwrap());
    for (value, expected) in [
        (number("0.00"), "400000000000000000000000000000000000000002"),
        (
            number("19.90"),
            "4200021df1338071da805facc1bab0000000000002",
        ),
        (
            number("-0.005"),
            "3e0002b4c4b357a5793b85f675ddbfffffffff0003",
        ),
        (
            number("-12345678901234567890123456789012345678.90"),
            "3dffdaed6c9e121ffb99d8776cdf5e438e1962c6ff0002",
        ),
        (
            Decimal::NegativeInfinity,
            "000000ffffffffffffffffffffffffffffffff0000",
        ),
        (
            Decimal::Infinity,
            "800000000000000000000000000000000000000000",
        ),
        (Decimal::NaN, "800001000000000000000000000000000000000000"),
    ] {
        let digits = encoded(&value)
            .into_iter()
            .map(|byte| format!("{byte:02x}"))
            .join("");
        assert_eq!(digits, expected);
    }
}
