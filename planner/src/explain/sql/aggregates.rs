//! Prints the aggregates that run in two steps as the one call that SQL has for each.
//!
//! An aggregate sums up a group in a *state*, such as its moments or a list of its rows, and a
//! scalar function finishes the value from that state.

use covey_exec::functions::aggregate::collected::finisher_named;
use covey_exec::functions::aggregate::statistics::{Dispersion, is_statistic, pair_statistic};
use covey_exec::functions::declaration::{Arrangement, Call};

use super::fragment::{Elements, Sql};
use super::{Expr, Scope, sort_direction};
use crate::plan::readable;

/// Gives SQL's name for an aggregate. Several statistics can share their moments, which then go by
/// the statistic that their column is named after.
pub(super) fn aggregate_name<'n>(function: &'n str, column: &'n str) -> &'n str {
    match function {
        "sum_float" | "sum_numeric" | "sum_variable" | "sum_of_products" => "sum",
        "first_value" => "any_value",
        "float_moments" | "exact_moments" => statistic_of(column).unwrap_or("variance"),
        "pair_moments" => statistic_of(column).unwrap_or("corr"),
        other => other,
    }
}

fn statistic_of(column: &str) -> Option<&str> {
    let name = readable(column);
    let is_known = Dispersion::named(name).is_ok() || pair_statistic(name).is_ok();
    is_known.then_some(name)
}

/// Says what an aggregate that collects its rows has in each of them.
#[derive(Clone, Copy)]
enum RowLayout {
    /// A row has the arguments, and then the sort keys.
    Arguments,
    /// A row has the key of `WITHIN GROUP` twice: as the value, and to sort by.
    WithinGroup,
}

impl Scope<'_> {
    /// Prints the columns that an aggregate collects from the rows that meet a condition.
    pub(super) fn collected_columns(self, condition: &Expr, columns: &[Expr]) -> Sql {
        let condition = self.print(condition).text;
        // Under a `FILTER`, each column is computed only for the rows that pass.
        let guard = format!("CASE WHEN {condition} THEN ");
        let mut values = Vec::new();
        for column in self.print_all(columns) {
            let guarded = column.text.strip_prefix(&guard);
            let value = guarded.and_then(|rest| rest.strip_suffix(" END"));
            values.push(value.unwrap_or(&column.text).to_owned());
        }
        let text = values.join(", ");
        let elements = Elements {
            values,
            condition: (condition != "true").then_some(condition),
            window: None,
        };
        Sql::atom(text).with_elements(Some(Box::new(elements)))
    }

    /// Prints a call that finishes an aggregate. The result is `None` for any other function.
    pub(super) fn finished_aggregate(self, call: &Call, args: &[Expr]) -> Option<Sql> {
        let function = call.function();
        let (state, other_args) = args.split_first()?;
        let (name, layout) = match function.name {
            name if is_statistic(function) => return Some(renamed(self.print(state), name)),
            "interval_of_parts" => return sum_of_intervals(self.print_all(args)),
            name @ ("mode" | "percentile_cont" | "percentile_disc") => {
                (name, RowLayout::WithinGroup)
            }
            name if finisher_named(name).is_some() => (name, RowLayout::Arguments),
            _ => return None,
        };
        let state = self.print(state);
        let direct_args = self.print_all(other_args);
        let arrangement = call.arrangement()?;
        let row = state.elements.as_deref();
        let call =
            row.and_then(|row| collecting_call(name, layout, arrangement, row, &direct_args));
        Some(call.unwrap_or_else(|| renamed(state, name)))
    }
}

/// Prints the call that gives a state under the name of the aggregate that it is a step of.
fn renamed(state: Sql, name: &str) -> Sql {
    let is_in_name = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
    let after_name = state.text.trim_start_matches(is_in_name);
    if after_name.starts_with('(') {
        Sql::atom(format!("{name}{after_name}"))
    } else {
        Sql::call(name, &[state])
    }
}

fn collecting_call(
    name: &str,
    layout: RowLayout,
    arrangement: &Arrangement,
    row: &Elements,
    direct: &[Sql],
) -> Option<Sql> {
    let mut values = Vec::new();
    for &column in &arrangement.columns {
        values.push(row.values.get(column)?.clone());
    }
    let argument_count = values.len().checked_sub(arrangement.order.len())?;
    let (args, keys) = values.split_at(argument_count);
    let mut keys = keys.to_vec();
    for (key, order) in keys.iter_mut().zip(&arrangement.order) {
        *key += sort_direction(!order.is_ascending, order.has_nulls_first);
    }
    let mut text = match layout {
        RowLayout::Arguments => {
            let mut arguments = args.join(", ");
            if arrangement.is_distinct {
                arguments.insert_str(0, "DISTINCT ");
            }
            if !keys.is_empty() {
                arguments += &format!(" ORDER BY {}", keys.join(", "));
            }
            format!("{name}({arguments})")
        }
        RowLayout::WithinGroup => {
            let key = keys.first()?;
            let arguments = Sql::list(direct);
            format!("{name}({arguments}) WITHIN GROUP (ORDER BY {key})")
        }
    };
    if let Some(condition) = &row.condition {
        text += &format!(" FILTER (WHERE {condition})");
    }
    if let Some(window) = &row.window {
        text += &format!(" OVER ({window})");
    }
    Some(Sql::atom(text))
}

/// Prints the interval that is made of the sums of some intervals' months, days and microseconds.
fn sum_of_intervals(sums: Vec<Sql>) -> Option<Sql> {
    let [months, days, micros] = <[Sql; 3]>::try_from(sums).ok()?;
    // Each part of an interval is printed as the whole of it, unless it is a folded constant.
    if months.text == days.text && days.text == micros.text {
        return Some(months);
    }
    let months = months.infix("*", &Sql::atom("'1 mon'::interval"));
    let days = days.infix("*", &Sql::atom("'1 day'::interval"));
    let micros = micros.infix("*", &Sql::atom("'1 microsecond'::interval"));
    Some(months.infix("+", &days).infix("+", &micros))
}
