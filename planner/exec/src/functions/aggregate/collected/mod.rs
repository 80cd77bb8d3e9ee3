//! Aggregates that need all of a group's rows. [`COLLECT`] gathers the rows as they are, and one of
//! these functions puts them in order and finishes the aggregate. So aggregates of the same columns
//! share their rows, whatever their order and their fractions.

mod accumulator;
mod chunks;
mod concatenation;
mod json;
mod lists;
mod percentile;
mod rows;
mod selection;

pub use accumulator::COLLECT;
pub(crate) use lists::{collect_frames, list_type};

use crate::functions::declaration::{Failure, Function, Kernel, NullHandling};

pub(crate) static FUNCTIONS: &[&Function] = &[
    &finisher("array_agg", concatenation::array_agg),
    &finisher("string_agg", concatenation::string_agg),
    &finisher("json_agg", json::json_agg).reads_style(),
    &finisher("jsonb_agg", json::jsonb_agg).reads_style(),
    &finisher("json_object_agg", json::json_object_agg).reads_style(),
    &finisher("jsonb_object_agg", json::jsonb_object_agg).reads_style(),
    &finisher("mode", percentile::mode),
    &finisher("percentile_disc", percentile::discrete),
    &finisher("percentile_cont", percentile::continuous),
];

/// Finds the function that finishes an aggregate of SQL's. It takes the result of [`COLLECT`], and
/// then the direct arguments.
pub fn finisher_named(name: &str) -> Option<&'static Function> {
    let found = FUNCTIONS.iter().find(|function| function.name == name);
    found.copied()
}

const fn finisher(name: &'static str, kernel: Kernel) -> Function {
    // An aggregate of no rows is NULL.
    Function::batch(name, &[], kernel)
        .with_null_handling(NullHandling::PropagatesAndAdds)
        .with_failure(Failure::OnOrdinaryValues)
        .internal()
}
