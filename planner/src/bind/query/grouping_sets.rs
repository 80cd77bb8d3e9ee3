//! Plans `ROLLUP`, `CUBE` and `GROUPING SETS`, and the function `GROUPING` that tells sets apart.
//!
//! Each row is repeated for each set, with the set's number, and with NULL for the keys that the
//! set lacks. Sets are numbered from 1.

use std::collections::BTreeMap;

use covey_sql::ast::{self, Argument, GroupingElement};
use covey_sql::error::{Result, bail};
use covey_sql::types::SqlType;
use datafusion::logical_expr::{Case, Expr, LogicalPlan, lit};
use itertools::Itertools;

use super::keys::Key;
use crate::bind::Binder;
use crate::bind::expr::Typed;
use crate::bind::scope::Output;
use crate::plan::expr::{case, column, null, replace};
use crate::plan::{Series, build};

const MAX_SETS: usize = 4096;
/// The result of `GROUPING` is an `integer` with a bit for each argument.
const MAX_GROUPING_ARGUMENTS: usize = 31;

/// The keys of each grouping set, as they were written.
type Sets<'e> = Vec<Vec<&'e ast::Expr>>;

/// Lists the sets that a `GROUP BY` clause stands for: every way to take one from each element.
pub(super) fn sets_of(elements: &[GroupingElement]) -> Result<Sets<'_>> {
    let mut sets = vec![Vec::new()];
    for element in elements {
        let choices = sets_of_element(element)?;
        check_set_count(sets.len() * choices.len())?;
        sets = sets
            .iter()
            .cartesian_product(&choices)
            .map(|(set, choice)| [&set[..], choice].concat())
            .collect();
    }
    Ok(sets)
}

fn sets_of_element(element: &GroupingElement) -> Result<Sets<'_>> {
    match element {
        GroupingElement::Key(key) => Ok(vec![members_of([key])]),
        GroupingElement::Rollup(units) => {
            let counts = (0..=units.len()).rev();
            Ok(counts.map(|count| members_of(&units[..count])).collect())
        }
        GroupingElement::Cube(units) => {
            // The bound on the exponent only keeps the shift from overflowing.
            check_set_count(1 << units.len().min(20))?;
            Ok(units.iter().powerset().map(members_of).collect())
        }
        GroupingElement::Sets(elements) => {
            let mut sets = Vec::new();
            for element in elements {
                sets.extend(sets_of_element(element)?);
                check_set_count(sets.len())?;
            }
            Ok(sets)
        }
    }
}

fn check_set_count(count: usize) -> Result<()> {
    if count > MAX_SETS {
        bail!(
            STATEMENT_TOO_COMPLEX,
            "too many grouping sets present (maximum {MAX_SETS})"
        );
    }
    Ok(())
}

/// Lists some keys, with each row among them replaced by its members.
fn members_of<'e>(keys: impl IntoIterator<Item = &'e ast::Expr>) -> Vec<&'e ast::Expr> {
    keys.into_iter().flat_map(ast::Expr::row_members).collect()
}

impl Binder<'_> {
    /// Binds a call of `GROUPING`. A column stands for it until the rows are grouped.
    pub(in crate::bind) fn grouping_call(&mut self, args: &[Argument]) -> Result<Typed> {
        if args.len() > MAX_GROUPING_ARGUMENTS {
            bail!(
                PROGRAM_LIMIT_EXCEEDED,
                "GROUPING must have fewer than 32 arguments"
            );
        }
        let (values, owner) = self.with_owner(|binder| binder.arguments(args))?;
        if let Some(owner) = owner {
            return self.in_outer_query(owner, |binder| binder.grouping_call(args));
        }
        if let Some(clause) = self.scope().no_aggregates_in {
            bail!(
                GROUPING_ERROR,
                "grouping operations are not allowed in {clause}"
            );
        }
        let args = values.into_iter().map(|arg| arg.expr).collect_vec();
        let calls = &self.scope().groupings;
        if let Some((_, id)) = calls.iter().find(|(earlier, _)| *earlier == args) {
            return Ok(Typed::new(column(id), SqlType::Integer));
        }
        let stand_in = self.new_column("grouping", SqlType::Integer);
        self.scope().groupings.push((args, stand_in.id.clone()));
        Ok(stand_in.typed())
    }

    /// Gives the value of each call of `GROUPING`, under the name that stands for the call.
    pub(super) fn grouping_values(
        &mut self,
        keys: &[Key],
        sets: &[Vec<usize>],
        set_number: &Output,
    ) -> Result<Vec<Expr>> {
        let mut values = Vec::new();
        for (args, id) in std::mem::take(&mut self.scope().groupings) {
            let key_indexes = indexes_among_keys(&args, keys)?;
            values.push(missing_keys_mask(&key_indexes, sets, set_number).alias(id));
        }
        Ok(values)
    }

    /// Repeats each row for each set, and adds the column `set_number`. It replaces each key that
    /// some set lacks, and changes the aggregates if a set is empty.
    pub(super) fn repeat_for_sets(
        &mut self,
        plan: LogicalPlan,
        keys: &mut [Output],
        sets: &[Vec<usize>],
        set_number: &Output,
        aggregates: &mut [Expr],
    ) -> Result<LogicalPlan> {
        let mut plan = Series::counting(plan, lit(sets.len() as i64), &set_number.id)?;
        if sets.iter().any(Vec::is_empty) {
            plan = self.with_blank_rows(plan, sets, set_number, aggregates)?;
        }
        let mut added = Vec::new();
        for (index, key) in keys.iter_mut().enumerate() {
            let sets_with_key = sets
                .iter()
                .positions(|set| set.contains(&index))
                .collect_vec();
            if sets_with_key.len() == sets.len() {
                continue;
            }
            let nullable_key = self.new_column(&key.id, key.sql_type);
            let branch = (is_in_sets(set_number, sets_with_key), column(&key.id));
            let value = case(vec![branch], Typed::null(key.sql_type).expr);
            added.push(value.alias(&nullable_key.id));
            *key = nullable_key;
        }
        build::extend(plan, added)
    }

    /// An empty set has a group even if there are no rows, so it gets one that the aggregates skip.
    fn with_blank_rows(
        &mut self,
        plan: LogicalPlan,
        sets: &[Vec<usize>],
        set_number: &Output,
        aggregates: &mut [Expr],
    ) -> Result<LogicalPlan> {
        let is_real = self.names.fresh("is_real");
        let real_rows = build::extend(plan, vec![lit(true).alias(&is_real)])?;
        let mut branches = vec![real_rows.clone()];
        for set_index in sets.iter().positions(Vec::is_empty) {
            branches.push(blank_row(&real_rows, set_number, set_index)?);
        }
        for call in aggregates {
            *call = replace(std::mem::take(call), |part| skipping_blanks(part, &is_real))?;
        }
        build::union(branches)
    }
}

fn number_of_set(set_index: usize) -> Expr {
    lit(set_index as i64 + 1)
}

fn is_in_sets(set_number: &Output, set_indexes: Vec<usize>) -> Expr {
    let numbers = set_indexes.into_iter().map(number_of_set).collect();
    column(&set_number.id).in_list(numbers, false)
}

fn indexes_among_keys(args: &[Expr], keys: &[Key]) -> Result<Vec<usize>> {
    let mut indexes = Vec::new();
    for arg in args {
        let Some(index) = keys.iter().position(|key| key.value.expr == *arg) else {
            bail!(
                GROUPING_ERROR,
                "arguments to GROUPING must be grouping expressions of the associated query level"
            );
        };
        indexes.push(index);
    }
    Ok(indexes)
}

/// Computes `GROUPING`, which has a bit for each of these keys that the row's set lacks.
///
/// A mask of 0 needs no test of the set's number. So a query with one set, which has no column for
/// that number, gets a constant.
fn missing_keys_mask(key_indexes: &[usize], sets: &[Vec<usize>], set_number: &Output) -> Expr {
    let mut sets_by_mask: BTreeMap<i32, Vec<usize>> = BTreeMap::new();
    for (set_index, set) in sets.iter().enumerate() {
        let mut mask = 0;
        for key_index in key_indexes {
            mask = (mask << 1) | i32::from(!set.contains(key_index));
        }
        if mask != 0 {
            sets_by_mask.entry(mask).or_default().push(set_index);
        }
    }
    let branches = sets_by_mask
        .into_iter()
        .map(|(mask, set_indexes)| (is_in_sets(set_number, set_indexes), lit(mask)));
    case(branches.collect(), lit(0))
}

/// Makes a row with the columns of `like`, in which all but the set's number are NULL.
fn blank_row(like: &LogicalPlan, set_number: &Output, set_index: usize) -> Result<LogicalPlan> {
    let mut values = Vec::new();
    for field in like.schema().fields() {
        let value = if *field.name() == set_number.id {
            number_of_set(set_index)
        } else {
            null(field.data_type())
        };
        values.push(value.alias(field.name()));
    }
    build::project(build::one_row(), values)
}

/// Makes an aggregate see NULL in blank rows, as its first argument and as its sort keys. Without
/// the keys, one that takes the first row in some order could take a blank one.
fn skipping_blanks(part: &Expr, is_real: &str) -> Option<Expr> {
    let Expr::AggregateFunction(mut call) = part.clone() else {
        return None;
    };
    let null_if_blank = |value: &mut Expr| {
        let branch = (Box::new(column(is_real)), Box::new(std::mem::take(value)));
        *value = Expr::Case(Case::new(None, vec![branch], None));
    };
    if let Some(first) = call.params.args.first_mut() {
        null_if_blank(first);
    }
    for key in &mut call.params.order_by {
        null_if_blank(&mut key.expr);
    }
    Some(Expr::AggregateFunction(call))
}
