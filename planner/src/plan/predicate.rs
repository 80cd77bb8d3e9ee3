//! Takes conditions apart.

use std::collections::HashSet;

use datafusion::common::NullEquality;
use datafusion::logical_expr::utils::{split_binary_owned, split_conjunction_owned};
use datafusion::logical_expr::{BinaryExpr, Expr, Join, LogicalPlan, Operator, binary_expr, lit};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use crate::plan::build::has_column;
use crate::plan::expr::{all, any, columns_in, name_of};

/// Tests that a row passes exactly when `condition` is true for it.
///
/// Since NULL and false both drop a row, this may turn one into the other.
pub fn conjuncts(condition: Expr) -> Vec<Expr> {
    conjuncts_of(condition, false)
}

#[recursive::recursive]
fn conjuncts_of(condition: Expr, is_negated: bool) -> Vec<Expr> {
    match condition {
        Expr::Not(inner) => conjuncts_of(*inner, !is_negated),
        Expr::Literal(value, _) if value == ScalarValue::Boolean(Some(!is_negated)) => Vec::new(),
        Expr::Literal(..) => vec![lit(false)],
        Expr::BinaryExpr(BinaryExpr {
            op: op @ (Operator::And | Operator::Or),
            ..
        }) => {
            let terms = split_binary_owned(condition, op)
                .into_iter()
                .map(|term| conjuncts_of(term, is_negated));
            if (op == Operator::And) == is_negated {
                return factor(terms.filter(|term| *term != [lit(false)]).collect());
            }
            let terms: Vec<_> = terms.flatten().collect();
            if terms.contains(&lit(false)) {
                vec![lit(false)]
            } else {
                terms
            }
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right })
            if is_negated && let Some(opposite) = op.negate() =>
        {
            vec![binary_expr(*left, opposite, *right)]
        }
        other => vec![if is_negated { !other } else { other }],
    }
}

/// `(a AND b) OR (a AND c)` is `a AND (b OR c)`, where `a` may be the key of a join.
fn factor(mut alternatives: Vec<Vec<Expr>>) -> Vec<Expr> {
    let Some((first, others)) = alternatives.split_first() else {
        return vec![lit(false)];
    };
    if others.is_empty() {
        return alternatives.remove(0);
    }
    let mut common: Vec<Expr> = first
        .iter()
        .filter(|term| !term.is_volatile())
        .cloned()
        .collect();
    for other in others {
        let terms: HashSet<&Expr> = other.iter().collect();
        common.retain(|term| terms.contains(term));
    }
    let shared: HashSet<&Expr> = common.iter().collect();
    alternatives
        .iter_mut()
        .for_each(|terms| terms.retain(|term| !shared.contains(term)));
    if alternatives.iter().all(|terms| !terms.is_empty()) {
        common.push(any(alternatives.into_iter().map(all).collect()));
    }
    common
}

/// A comparison of a column with a constant, with the column on the left.
pub fn comparison_with_constant(test: &Expr) -> Option<(&String, Operator, &ScalarValue)> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = test else {
        return None;
    };
    match (name_of(left), name_of(right)) {
        (Some(column), None) => Some((column, *op, right.as_literal()?)),
        (None, Some(column)) => Some((column, op.swap()?, left.as_literal()?)),
        _ => None,
    }
}

/// A join's condition, as keys for a hash table and whatever is left over.
pub struct JoinCondition {
    /// Of the left side, and of the right.
    pub keys: Vec<(Expr, Expr)>,
    pub nulls: NullEquality,
    pub rest: Vec<Expr>,
}

impl JoinCondition {
    pub fn tests(join: &Join) -> Vec<Expr> {
        let operator = if join.null_equality == NullEquality::NullEqualsNull {
            Operator::IsNotDistinctFrom
        } else {
            Operator::Eq
        };
        let keys = join
            .on
            .iter()
            .map(|(left, right)| binary_expr(left.clone(), operator, right.clone()));
        keys.chain(
            join.filter
                .clone()
                .into_iter()
                .flat_map(split_conjunction_owned),
        )
        .collect()
    }

    pub fn of(join: &Join) -> Self {
        let tests = Self::tests(join);
        let with = |operator, nulls| {
            let sort = |test: &Expr| {
                key_pair(test, operator, &join.left, &join.right).ok_or_else(|| test.clone())
            };
            let (keys, rest) = tests.iter().map(sort).partition_result();
            Self { keys, nulls, rest }
        };
        let strict = with(Operator::Eq, NullEquality::NullEqualsNothing);
        if strict.keys.is_empty() {
            with(Operator::IsNotDistinctFrom, NullEquality::NullEqualsNull)
        } else {
            strict
        }
    }
}

pub(crate) fn reads_only(expr: &Expr, plan: &LogicalPlan) -> bool {
    let columns = columns_in(expr);
    !columns.is_empty() && !expr.is_volatile() && columns.iter().all(|name| has_column(plan, name))
}

fn key_pair(
    test: &Expr,
    operator: Operator,
    left: &LogicalPlan,
    right: &LogicalPlan,
) -> Option<(Expr, Expr)> {
    let Expr::BinaryExpr(BinaryExpr {
        left: a,
        op,
        right: b,
    }) = test
    else {
        return None;
    };
    let fits =
        |&(a, b): &(&Expr, &Expr)| *op == operator && reads_only(a, left) && reads_only(b, right);
    [(&**a, &**b), (b, a)]
        .into_iter()
        .find(fits)
        .map(|(a, b)| (a.clone(), b.clone()))
}
