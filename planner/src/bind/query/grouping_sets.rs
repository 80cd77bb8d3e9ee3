//! `ROLLUP`, `CUBE` and `GROUPING SETS`. Each row is repeated for each set, with NULL for the keys that the set lacks.

use covey_sql::ast::{self, Argument, GroupingElement};
use covey_sql::error::{Result, bail};
use covey_sql::types::SqlType;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use itertools::Itertools;

use super::keys::Key;
use crate::bind::Binder;
use crate::bind::expr::Typed;
use crate::bind::scope::Output;
use crate::plan::expr::{case, column, null, replace};
use crate::plan::{Series, build};

const MAX_SETS: usize = 4096;

type Sets<'e> = Vec<Vec<&'e ast::Expr>>;

/// The sets that a list of keys stands for.
pub(super) fn sets_of(keys: &[GroupingElement]) -> Result<Sets<'_>> {
    keys.iter().try_fold(vec![Vec::new()], |sets, key| {
        let more = sets_of_one(key)?;
        check_count(sets.len() * more.len())?;
        Ok(sets
            .iter()
            .cartesian_product(&more)
            .map(|(first, second)| [&first[..], second].concat())
            .collect())
    })
}

fn check_count(count: usize) -> Result<()> {
    if count > MAX_SETS {
        bail!(
            STATEMENT_TOO_COMPLEX,
            "too many grouping sets present (maximum {MAX_SETS})"
        );
    }
    Ok(())
}

fn sets_of_one(element: &GroupingElement) -> Result<Sets<'_>> {
    Ok(match element {
        GroupingElement::Key(key) => vec![members_of([key])],
        GroupingElement::Rollup(units) => {
            let counts = (0..=units.len()).rev();
            counts.map(|count| members_of(&units[..count])).collect()
        }
        GroupingElement::Cube(units) => {
            check_count(1 << units.len().min(20))?;
            units.iter().powerset().map(members_of).collect()
        }
        GroupingElement::Sets(elements) => {
            let mut sets = Vec::new();
            for element in elements {
                sets.extend(sets_of_one(element)?);
                check_count(sets.len())?;
            }
            sets
        }
    })
}

/// Lists some keys, with the members of each row in its place.
fn members_of<'e>(keys: impl IntoIterator<Item = &'e ast::Expr>) -> Vec<&'e ast::Expr> {
    keys.into_iter().flat_map(ast::Expr::row_members).collect()
}

fn is_one_of(set: &Output, numbers: impl Iterator<Item = usize>) -> Expr {
    column(&set.id).in_list(numbers.map(|place| lit(place as i64 + 1)).collect(), false)
}

impl Binder<'_> {
    pub(in crate::bind) fn grouping_call(&mut self, args: &[Argument]) -> Result<Typed> {
        if args.len() > 31 {
            bail!(
                PROGRAM_LIMIT_EXCEEDED,
                "GROUPING must have fewer than 32 arguments"
            );
        }
        let (values, owner) = self.with_owner(|binder| binder.arguments(args))?;
        if let Some(owner) = owner {
            return self.in_outer_query(owner, |binder| binder.grouping_call(args));
        } else if let Some(clause) = self.scope().no_aggregates_in {
            bail!(
                GROUPING_ERROR,
                "grouping operations are not allowed in {clause}"
            );
        }
        let args = values.into_iter().map(|arg| arg.expr).collect_vec();
        let known = self
            .scope()
            .groupings
            .iter()
            .find(|(earlier, _)| *earlier == args)
            .map(|(_, id)| id.clone());
        let id = known
            .clone()
            .unwrap_or_else(|| self.new_column("grouping", SqlType::Integer).id);
        self.scope()
            .groupings
            .extend(known.is_none().then(|| (args, id.clone())));
        Ok(Typed::new(column(id), SqlType::Integer))
    }

    /// The values of the calls of `GROUPING`. With one set there is no column for its number.
    pub(super) fn grouping_values(
        &mut self,
        keys: &[Key],
        sets: &[Vec<usize>],
        set: &Output,
    ) -> Result<Vec<Expr>> {
        let value = |(args, id): (Vec<Expr>, String)| {
            let Some(places) = args
                .iter()
                .map(|arg| keys.iter().position(|key| key.value.expr == *arg))
                .collect::<Option<Vec<_>>>()
            else {
                bail!(
                    GROUPING_ERROR,
                    "arguments to GROUPING must be grouping expressions of the associated query level"
                );
            };
            let mask = |set: &Vec<usize>| {
                places
                    .iter()
                    .fold(0, |mask, place| mask << 1 | i32::from(!set.contains(place)))
            };
            let by_mask = sets
                .iter()
                .enumerate()
                .map(|(place, set)| (mask(set), place))
                .filter(|(mask, _)| *mask != 0)
                .into_group_map();
            let branches = by_mask
                .into_iter()
                .sorted()
                .map(|(mask, places)| (is_one_of(set, places.into_iter()), lit(mask)));
            Ok(case(branches.collect(), lit(0)).alias(id))
        };
        std::mem::take(&mut self.scope().groupings)
            .into_iter()
            .map(value)
            .collect()
    }

    /// Adds the column `set`, and gives each key as its set has it.
    pub(super) fn repeat_for_sets(
        &mut self,
        plan: LogicalPlan,
        keys: &mut [Output],
        sets: &[Vec<usize>],
        set: &Output,
        aggregates: &mut Vec<Expr>,
    ) -> Result<LogicalPlan> {
        let mut plan = Series::counting(plan, lit(sets.len() as i64), &set.id)?;
        // An empty set has a group even if there are no rows, so it gets one that the aggregates skip.
        if sets.iter().any(Vec::is_empty) {
            let is_real = self.names.fresh("is_real");
            plan = build::extend(plan, vec![lit(true).alias(&is_real)])?;
            let blank = |place: usize| {
                let value = |field: &arrow::datatypes::FieldRef| {
                    if *field.name() == set.id {
                        lit(place as i64 + 1)
                    } else {
                        null(field.data_type())
                    }
                    .alias(field.name())
                };
                build::project(build::one_row(), plan.schema().fields().iter().map(value))
            };
            let blanks: Vec<_> = sets
                .iter()
                .positions(Vec::is_empty)
                .map(blank)
                .try_collect()?;
            plan = build::union([vec![plan], blanks].concat())?;
            let skip_blank = |part: &Expr| {
                let Expr::AggregateFunction(mut call) = part.clone() else {
                    return None;
                };
                // The keys too, or an aggregate that takes the first row in some order could take that one.
                let keys = call.params.order_by.iter_mut().map(|key| &mut key.expr);
                for value in call.params.args.iter_mut().take(1).chain(keys) {
                    let branch = (Box::new(column(&is_real)), Box::new(std::mem::take(value)));
                    *value = Expr::Case(datafusion::logical_expr::Case::new(
                        None,
                        vec![branch],
                        None,
                    ));
                }
                Some(Expr::AggregateFunction(call))
            };
            *aggregates = std::mem::take(aggregates)
                .into_iter()
                .map(|call| replace(call, skip_blank))
                .try_collect()?;
        }
        let mut added = Vec::new();
        for (place, key) in keys
            .iter_mut()
            .enumerate()
            .filter(|(place, _)| !sets.iter().all(|set| set.contains(place)))
        {
            let is_in_set = is_one_of(set, sets.iter().positions(|set| set.contains(&place)));
            let whole = std::mem::replace(key, self.new_column(&key.id, key.sql_type));
            added.push(
                case(
                    vec![(is_in_set, column(whole.id))],
                    Typed::null(key.sql_type).expr,
                )
                .alias(&key.id),
            );
        }
        build::extend(plan, added)
    }
}
