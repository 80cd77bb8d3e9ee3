//! SQL's functions and operators, in modules by subject.
//!
//! Each is one [`Function`], declared in the `FUNCTIONS` list of the file that implements it.
//! [`declaration`] says how to write one.

pub mod aggregate;
pub mod array;
mod bytes;
pub mod cast;
pub mod datetime;
pub mod declaration;
pub mod extreme;
mod format;
pub mod frame;
pub mod hash;
pub mod json;
mod jsonpath;
pub mod math;
pub mod pattern;
mod placeholder;
pub mod record;
pub mod registered;
pub mod sequence;
pub mod text;

pub use declaration::properties::{
    has_caller, has_effect, is_risky_call, may_block, needs_session,
};
pub use declaration::{Call, Caller, Function, FunctionRegistry};
pub use placeholder::{fail, needs_unknown_value, not_yet_known};

/// Lists the functions that this crate declares. Those that need the binder or the catalog are
/// declared above it, and the engine puts them all in one [`FunctionRegistry`].
pub fn declared() -> Vec<&'static Function> {
    let lists = [
        math::arithmetic::FUNCTIONS,
        math::bucket::FUNCTIONS,
        math::decimal::FUNCTIONS,
        math::float::FUNCTIONS,
        math::integer::FUNCTIONS,
        math::transcendental::FUNCTIONS,
        math::trigonometry::FUNCTIONS,
        datetime::arithmetic::FUNCTIONS,
        datetime::construction::FUNCTIONS,
        datetime::conversion::FUNCTIONS,
        datetime::extract::FUNCTIONS,
        datetime::interval::FUNCTIONS,
        datetime::truncate::FUNCTIONS,
        text::FUNCTIONS,
        text::case::FUNCTIONS,
        text::like::FUNCTIONS,
        text::quoting::FUNCTIONS,
        text::template::FUNCTIONS,
        array::shape::FUNCTIONS,
        array::elements::FUNCTIONS,
        array::assignment::FUNCTIONS,
        array::construction::FUNCTIONS,
        array::search::FUNCTIONS,
        bytes::FUNCTIONS,
        cast::FUNCTIONS,
        extreme::FUNCTIONS,
        format::FUNCTIONS,
        hash::FUNCTIONS,
        json::access::FUNCTIONS,
        json::comparison::FUNCTIONS,
        json::construction::FUNCTIONS,
        json::containment::FUNCTIONS,
        json::conversion::FUNCTIONS,
        json::expansion::FUNCTIONS,
        json::modification::FUNCTIONS,
        json::records::FUNCTIONS,
        json::text_access::FUNCTIONS,
        jsonpath::FUNCTIONS,
        pattern::FUNCTIONS,
        placeholder::FUNCTIONS,
        record::FUNCTIONS,
        registered::FUNCTIONS,
        sequence::FUNCTIONS,
        aggregate::collected::FUNCTIONS,
        aggregate::statistics::FUNCTIONS,
    ];
    lists.concat()
}
