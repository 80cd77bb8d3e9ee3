//! `MERGE`: the source is joined to the target, and each row is given the number of the clause that applies to it.

use covey_sql::ast::{Merge, MergeAction};
use covey_sql::error::{Result, bail};
use datafusion::common::JoinType;
use datafusion::logical_expr::{Expr, lit};

use super::insert::{check_identity, listed_places};
use super::{Effect, Existing, Modification, Repeats, Target, scope_over};
use crate::bind::Binder;
use crate::bind::expr::Typed;
use crate::bind::query::{Sources, is_default};
use crate::bind::scope::Namespace;
use crate::plan::build;
use crate::plan::expr::{any, case, column};

const NO_CLAUSE: i32 = -1;

impl Binder<'_> {
    pub(super) fn merge(&mut self, target: Target, merge: &Merge) -> Result<Modification> {
        let existing = self.existing(&target)?;
        let source = self.from(std::slice::from_ref(&merge.source))?;
        let of_source = source.namespace.clone();
        let kind = if merge.clauses.iter().all(|clause| clause.is_matched) {
            JoinType::Inner
        } else {
            JoinType::Left
        };
        let Sources { plan, namespace } = self.join(source, existing.sources(), kind, &merge.on)?;

        self.within(scope_over(&plan, namespace.clone(), "MERGE"), |binder| {
            let chosen = binder
                .new_column("clause", covey_sql::types::SqlType::Integer)
                .id;
            let (mut choices, mut rows) = ([Vec::new(), Vec::new()], Vec::new());
            for (number, clause) in (0..).zip(&merge.clauses) {
                let choices = &mut choices[usize::from(clause.is_matched)];
                if merge.clauses[..number as usize].iter().any(|earlier| {
                    earlier.is_matched == clause.is_matched && earlier.condition.is_none()
                }) {
                    bail!(
                        SYNTAX_ERROR,
                        "unreachable WHEN clause specified after unconditional WHEN clause"
                    );
                }
                binder.scope().namespace = if clause.is_matched {
                    &namespace
                } else {
                    &of_source
                }
                .clone();
                let condition = clause
                    .condition
                    .as_ref()
                    .map_or(Ok(lit(true)), |condition| {
                        binder.condition("WHEN", condition)
                    })?;
                choices.push((
                    condition,
                    lit(if matches!(clause.action, MergeAction::Nothing) {
                        NO_CLAUSE
                    } else {
                        number
                    }),
                ));
                let row = binder.merged_row(&target, &existing, &clause.action)?;
                rows.extend(row.map(|row| (column(&chosen).eq(lit(number)), row)));
            }
            let [unmatched, matched] = choices.map(|choices| case(choices, lit(NO_CLAUSE)));
            let choice = case(vec![(existing.is_matched(), matched)], unmatched).alias(&chosen);
            let plan = build::extend(binder.supply(plan, [&choice])?, vec![choice])?;
            let plan = build::filter(plan, vec![column(&chosen).not_eq(lit(NO_CLAUSE))])?;

            let mut effect = Effect {
                repeats: Repeats {
                    keys: Vec::new(),
                    refused_by: Some("MERGE"),
                },
                ..Effect::over(plan, existing.locators)
            };
            if !rows.is_empty() {
                let value = |(place, column): (usize, &covey_storage::catalog::Column)| {
                    case(
                        rows.iter()
                            .map(|(applies, row)| (applies.clone(), row[place].clone()))
                            .collect(),
                        Typed::null(column.sql_type).expr,
                    )
                };
                effect.added = target.columns().iter().enumerate().map(value).collect();
                effect.adds_if = Some(any(rows.into_iter().map(|(applies, _)| applies).collect()));
            }
            binder.conclude(target, effect, Namespace::default(), None)
        })
    }

    /// The row that an action adds, if it adds one.
    fn merged_row(
        &mut self,
        target: &Target,
        existing: &Existing,
        action: &MergeAction,
    ) -> Result<Option<Vec<Expr>>> {
        match action {
            MergeAction::Delete | MergeAction::Nothing => Ok(None),
            MergeAction::Update(assignments) => {
                Ok(Some(self.updated_row(target, existing, assignments)?.0))
            }
            &MergeAction::Insert {
                ref columns,
                overriding,
                ref values,
            } => {
                let mut given = Vec::new();
                for (place, value) in listed_places(target, columns, values.len())?
                    .into_iter()
                    .zip(values)
                    .filter(|(_, value)| !is_default(value))
                {
                    check_identity(&target.columns()[place], overriding)?;
                    given.push((place, (self.expr(value)?, None)));
                }
                self.new_row(target, given, overriding).map(Some)
            }
        }
    }
}
