//! What the planner may ask about a call. The function's declaration has each answer.

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::Expr;

use super::{Call, Effect, Failure, Function};

/// Gives the function that this very expression calls, if it is one of ours.
pub(crate) fn function_of(node: &Expr) -> Option<&'static Function> {
    match node {
        Expr::ScalarFunction(call) => Call::of(&call.func).map(Call::function),
        _ => None,
    }
}

fn effect_of(node: &Expr) -> Effect {
    function_of(node).map_or(Effect::None, |function| function.effect)
}

/// Whether any part of the expression has an effect, and so must run even if its value is unused.
pub fn has_effect(expr: &Expr) -> bool {
    expr.exists(|node| Ok(effect_of(node) != Effect::None))
        .unwrap_or(true)
}

/// Whether this very expression holds on to a session.
pub fn has_caller(node: &Expr) -> bool {
    function_of(node).is_some_and(|function| function.needs_caller)
}

/// Whether this very expression reads or changes its session, other than through a sequence.
pub fn needs_session(node: &Expr) -> bool {
    has_caller(node) && effect_of(node) != Effect::UsesSequence
}

/// Whether this very expression may block its thread.
pub fn may_block(node: &Expr) -> bool {
    matches!(effect_of(node), Effect::Waits | Effect::Signals)
}

/// Whether this very expression is a call that ordinary values can make fail.
pub fn is_risky_call(node: &Expr) -> bool {
    let Expr::ScalarFunction(call) = node else {
        return false;
    };
    match function_of(node).map(|function| function.failure) {
        Some(Failure::OnOrdinaryValues) => true,
        Some(Failure::OnZeroDivisor) => call.args[1].as_literal().is_none(),
        Some(Failure::Seldom) | None => false,
    }
}
