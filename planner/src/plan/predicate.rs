//! Takes conditions apart into conjuncts, comparisons and join keys.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::NullEquality;
use datafusion::logical_expr::utils::{split_binary_owned, split_conjunction_owned};
use datafusion::logical_expr::{
    BinaryExpr, Expr, Filter, Join, LogicalPlan, Operator, binary_expr, lit,
};
use datafusion::scalar::ScalarValue;

use super::build::has_columns;
use super::expr::{all, any, columns_in, name_of};

/// Returns predicates that a row passes exactly when `condition` is true for it.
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
        Expr::BinaryExpr(BinaryExpr { op, .. }) if matches!(op, Operator::And | Operator::Or) => {
            let terms = split_binary_owned(condition, op)
                .into_iter()
                .map(|term| conjuncts_of(term, is_negated));
            // By De Morgan's laws, a negated AND is a disjunction and a negated OR is not.
            let is_disjunction = (op == Operator::And) == is_negated;
            if is_disjunction {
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
        other if is_negated => vec![!other],
        other => vec![other],
    }
}

/// Turns `(a AND b) OR (a AND c)` into `a AND (b OR c)`, since `a` may be the key of a join.
fn factor(mut disjuncts: Vec<Vec<Expr>>) -> Vec<Expr> {
    let Some((first, others)) = disjuncts.split_first() else {
        return vec![lit(false)];
    };
    if others.is_empty() {
        return disjuncts.remove(0);
    }
    let mut common = first.clone();
    common.retain(|term| !term.is_volatile());
    for other in others {
        let terms: HashSet<&Expr> = other.iter().collect();
        common.retain(|term| terms.contains(term));
    }
    let factored: HashSet<&Expr> = common.iter().collect();
    for terms in &mut disjuncts {
        terms.retain(|term| !factored.contains(term));
    }
    if disjuncts.iter().all(|terms| !terms.is_empty()) {
        common.push(any(disjuncts.into_iter().map(all).collect()));
    }
    common
}

/// Returns the conjuncts of a filter and of the filters directly below it, the lowest first, and
/// the input of them all.
pub(crate) fn merged_filters(filter: &Filter) -> (Vec<Expr>, &Arc<LogicalPlan>) {
    let mut predicates = split_conjunction_owned(filter.predicate.clone());
    let mut input = &filter.input;
    while let LogicalPlan::Filter(below) = &**input {
        predicates.splice(0..0, split_conjunction_owned(below.predicate.clone()));
        input = &below.input;
    }
    (predicates, input)
}

/// Reads a predicate as a comparison of a column with a constant, with the column on the left.
pub fn comparison_with_constant(predicate: &Expr) -> Option<(&String, Operator, &ScalarValue)> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = predicate else {
        return None;
    };
    match (name_of(left), name_of(right)) {
        (Some(column), None) => Some((column, *op, right.as_literal()?)),
        (None, Some(column)) => Some((column, op.swap()?, left.as_literal()?)),
        _ => None,
    }
}

/// One of a join's two inputs.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Side {
    Left,
    Right,
}

impl Side {
    pub(crate) fn other(self) -> Self {
        match self {
            Self::Left => Self::Right,
            Self::Right => Self::Left,
        }
    }

    pub(crate) fn input_of(self, join: &Join) -> &LogicalPlan {
        match self {
            Self::Left => &join.left,
            Self::Right => &join.right,
        }
    }
}

/// Two values that must be equal for rows to join, one from each input.
#[derive(Clone, Copy)]
pub(crate) struct JoinKey<'e> {
    pub(crate) left: &'e Expr,
    pub(crate) right: &'e Expr,
}

/// A join's condition, split into keys for a hash table and the predicates that are left over.
pub struct JoinCondition {
    pub left_keys: Vec<Expr>,
    /// Each of these keys is compared with the left key at the same index.
    pub right_keys: Vec<Expr>,
    pub nulls: NullEquality,
    pub residual: Vec<Expr>,
}

impl JoinCondition {
    /// Returns a join's whole condition as conjuncts.
    pub fn predicates(join: &Join) -> Vec<Expr> {
        let operator = equality_operator(join.null_equality);
        let mut predicates = Vec::new();
        for (left, right) in &join.on {
            predicates.push(binary_expr(left.clone(), operator, right.clone()));
        }
        if let Some(filter) = &join.filter {
            predicates.extend(split_conjunction_owned(filter.clone()));
        }
        predicates
    }

    pub fn of(join: &Join) -> Self {
        let predicates = Self::predicates(join);
        let strict = Self::split(join, &predicates, NullEquality::NullEqualsNothing);
        if strict.left_keys.is_empty() {
            Self::split(join, &predicates, NullEquality::NullEqualsNull)
        } else {
            strict
        }
    }

    fn split(join: &Join, predicates: &[Expr], nulls: NullEquality) -> Self {
        let mut condition = Self {
            left_keys: Vec::new(),
            right_keys: Vec::new(),
            nulls,
            residual: Vec::new(),
        };
        for predicate in predicates {
            match as_key(predicate, equality_operator(nulls), join) {
                Some(key) => {
                    condition.left_keys.push(key.left.clone());
                    condition.right_keys.push(key.right.clone());
                }
                None => condition.residual.push(predicate.clone()),
            }
        }
        condition
    }

    pub(crate) fn keys_of(&self, side: Side) -> &[Expr] {
        match side {
            Side::Left => &self.left_keys,
            Side::Right => &self.right_keys,
        }
    }

    pub(crate) fn keys(&self) -> Vec<JoinKey<'_>> {
        let pairs = self.left_keys.iter().zip(&self.right_keys);
        pairs.map(|(left, right)| JoinKey { left, right }).collect()
    }
}

fn equality_operator(nulls: NullEquality) -> Operator {
    match nulls {
        NullEquality::NullEqualsNull => Operator::IsNotDistinctFrom,
        NullEquality::NullEqualsNothing => Operator::Eq,
    }
}

/// Tells whether an expression's value depends on the plan's columns, and on nothing else.
pub(crate) fn reads_only(expr: &Expr, plan: &LogicalPlan) -> bool {
    let columns = columns_in(expr);
    !columns.is_empty() && !expr.is_volatile() && has_columns(plan, &columns)
}

fn as_key<'e>(predicate: &'e Expr, equality: Operator, join: &Join) -> Option<JoinKey<'e>> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = predicate else {
        return None;
    };
    if *op != equality {
        None
    } else if reads_only(left, &join.left) && reads_only(right, &join.right) {
        Some(JoinKey { left, right })
    } else if reads_only(right, &join.left) && reads_only(left, &join.right) {
        Some(JoinKey {
            left: right,
            right: left,
        })
    } else {
        None
    }
}
