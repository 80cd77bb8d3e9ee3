//! Binds `MERGE`. The source is joined to the target, and each row is given the number of the
//! clause that applies to it.

use covey_sql::ast::{Merge, MergeAction, MergeClause};
use covey_sql::error::{Result, bail};
use covey_sql::types::SqlType;
use datafusion::common::JoinType;
use datafusion::logical_expr::{Expr, lit};

use super::insert::{GivenValue, check_identity, destinations};
use super::part::check_takes_default;
use super::{Effect, Existing, Modification, Target, scope_over};
use crate::bind::Binder;
use crate::bind::expr::Typed;
use crate::bind::query::{Sources, is_default};
use crate::bind::scope::Namespace;
use crate::plan::build;
use crate::plan::expr::{any, case, column};

/// The number that a row is given if nothing is to be done for it.
const NO_CLAUSE: i32 = -1;

/// A `WHEN` clause that has been bound.
struct BoundClause {
    is_matched: bool,
    condition: Expr,
    /// The number that the clause gives its rows.
    number: i32,
    added_row: Option<Vec<Expr>>,
}

fn check_reachable(clause: &MergeClause, earlier_clauses: &[MergeClause]) -> Result<()> {
    for earlier in earlier_clauses {
        if earlier.is_matched == clause.is_matched && earlier.condition.is_none() {
            bail!(
                SYNTAX_ERROR,
                "unreachable WHEN clause specified after unconditional WHEN clause"
            );
        }
    }
    Ok(())
}

/// Makes the expression that gives a row the number of the first clause that applies to it.
fn clause_number(clauses: &[BoundClause], existing: &Existing) -> Expr {
    let mut matched = Vec::new();
    let mut unmatched = Vec::new();
    for clause in clauses {
        let branch = (clause.condition.clone(), lit(clause.number));
        if clause.is_matched {
            matched.push(branch);
        } else {
            unmatched.push(branch);
        }
    }
    let if_matched = case(matched, lit(NO_CLAUSE));
    let if_unmatched = case(unmatched, lit(NO_CLAUSE));
    case(vec![(existing.is_matched(), if_matched)], if_unmatched)
}

/// Has the effect add the row of the clause that `number` chooses, if that clause adds one.
fn add_rows(effect: &mut Effect, target: &Target, clauses: &[BoundClause], number: &Expr) {
    let mut rows = Vec::new();
    for clause in clauses {
        if let Some(row) = &clause.added_row {
            rows.push((number.clone().eq(lit(clause.number)), row));
        }
    }
    if rows.is_empty() {
        return;
    }
    for (position, column) in target.columns().iter().enumerate() {
        let branches = rows
            .iter()
            .map(|(applies, row)| (applies.clone(), row[position].clone()))
            .collect();
        let null = Typed::null(column.sql_type).expr;
        effect.added.push(case(branches, null));
    }
    effect.adds_if = Some(any(rows.into_iter().map(|(applies, _)| applies).collect()));
}

impl Binder<'_> {
    pub(super) fn merge(&mut self, target: &Target, merge: &Merge) -> Result<Modification> {
        let existing = self.existing(target)?;
        let source = self.from(std::slice::from_ref(&merge.source))?;
        let source_names = source.namespace.clone();
        let kind = if merge.clauses.iter().all(|clause| clause.is_matched) {
            JoinType::Inner
        } else {
            JoinType::Left
        };
        let Sources { plan, namespace } = self.join(source, existing.sources(), kind, &merge.on)?;
        let scope = scope_over(&plan, namespace.clone(), "MERGE");
        self.within(scope, |binder| {
            let number_id = binder.new_column("clause", SqlType::Integer).id;
            let clauses =
                binder.when_clauses(target, &existing, merge, &namespace, &source_names)?;
            let choice = clause_number(&clauses, &existing).alias(&number_id);
            let plan = binder.supply(plan, [&choice])?;
            let plan = build::extend(plan, vec![choice])?;
            let number = column(number_id);
            let plan = build::filter(plan, vec![number.clone().not_eq(lit(NO_CLAUSE))])?;

            let mut effect = Effect::removing(plan, existing.locators);
            effect.repeats.refused_by = Some("MERGE");
            add_rows(&mut effect, target, &clauses, &number);
            binder.finish_modification(target, effect, Namespace::default(), None)
        })
    }

    /// Binds the clauses in one scope, which gathers their subqueries. A clause for rows with no
    /// match sees only the names of the source.
    fn when_clauses(
        &mut self,
        target: &Target,
        existing: &Existing,
        merge: &Merge,
        all_names: &Namespace,
        source_names: &Namespace,
    ) -> Result<Vec<BoundClause>> {
        let mut clauses = Vec::new();
        for (index, clause) in merge.clauses.iter().enumerate() {
            check_reachable(clause, &merge.clauses[..index])?;
            self.scope().namespace = if clause.is_matched {
                all_names.clone()
            } else {
                source_names.clone()
            };
            let condition = match &clause.condition {
                Some(condition) => self.condition("WHEN", condition)?,
                None => lit(true),
            };
            let number = match clause.action {
                MergeAction::Nothing => NO_CLAUSE,
                _ => index as i32,
            };
            clauses.push(BoundClause {
                is_matched: clause.is_matched,
                condition,
                number,
                added_row: self.merged_row(target, existing, &clause.action)?,
            });
        }
        Ok(clauses)
    }

    /// Binds the row that an action adds, if it adds one.
    fn merged_row(
        &mut self,
        target: &Target,
        existing: &Existing,
        action: &MergeAction,
    ) -> Result<Option<Vec<Expr>>> {
        let row = match action {
            MergeAction::Delete | MergeAction::Nothing => return Ok(None),
            MergeAction::Update(assignments) => {
                self.updated_row(target, existing, assignments)?.values
            }
            MergeAction::Insert {
                columns,
                overriding,
                values,
            } => {
                let destinations = destinations(target, columns, values.len())?;
                let mut given = Vec::new();
                for (destination, value) in destinations.into_iter().zip(values) {
                    if is_default(value) {
                        check_takes_default(destination.steps)?;
                    } else {
                        check_identity(&target.columns()[destination.position], *overriding)?;
                        given.push(GivenValue::new(destination, self.expr(value)?));
                    }
                }
                self.new_row(target, given, *overriding)?
            }
        };
        Ok(Some(row))
    }
}
