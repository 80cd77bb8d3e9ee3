//! Tests a path's predicates, in three-valued logic.

use std::cmp::Ordering;

use covey_sql::error::Result;
use covey_sql::types::Style;
use covey_sql::types::jsonpath::{Comparison, Expr, Predicate, Regex};

use super::evaluator::{Evaluator, Failure, Outcome, Scope};
use super::item::Item;
use crate::functions::pattern::Pattern;

/// `None` stands for unknown.
type Truth = Option<bool>;

/// Compiles a pattern, with XQuery's flags put in PostgreSQL's terms.
pub(super) fn compile(regex: &Regex) -> Result<Pattern> {
    let dot_matches_newline = regex.flags.contains('s');
    let anchors_lines = regex.flags.contains('m');
    let mut flags = String::from(match (dot_matches_newline, anchors_lines) {
        (true, true) => "w",
        (true, false) => "s",
        (false, true) => "n",
        (false, false) => "p",
    });
    flags.extend(regex.flags.matches(['i', 'q']));
    Pattern::new(&regex.pattern, &flags)
}

fn compare(
    left: &Item,
    comparison: Comparison,
    right: &Item,
    style: Option<&Style>,
) -> Outcome<Truth> {
    let ordering = match (left, right) {
        (Item::Null, Item::Null) => Some(Ordering::Equal),
        (Item::Null, _) | (_, Item::Null) => return Ok(Some(comparison == Comparison::NotEqual)),
        (Item::Boolean(left), Item::Boolean(right)) => Some(left.cmp(right)),
        (Item::Number(left), Item::Number(right)) => Some(left.cmp(right)),
        (Item::String(left), Item::String(right)) => Some(left.cmp(right)),
        (Item::Datetime(left), Item::Datetime(right)) => left.compare(*right, style)?,
        _ => None,
    };
    Ok(ordering.map(|ordering| match comparison {
        Comparison::Equal => ordering.is_eq(),
        Comparison::NotEqual => ordering.is_ne(),
        Comparison::Less => ordering.is_lt(),
        Comparison::LessOrEqual => ordering.is_le(),
        Comparison::Greater => ordering.is_gt(),
        Comparison::GreaterOrEqual => ordering.is_ge(),
    }))
}

fn starts_with(whole: &Item, prefix: &Item) -> Truth {
    match (whole, prefix) {
        (Item::String(whole), Item::String(prefix)) => Some(whole.starts_with(prefix)),
        _ => None,
    }
}

impl<'a> Evaluator<'a> {
    #[recursive::recursive]
    pub(super) fn test(
        &mut self,
        predicate: &'a Predicate,
        scope: Scope<'_, 'a>,
    ) -> Outcome<Truth> {
        self.budget.spend(1)?;
        let held_items = self.budget.held_items;
        let outcome = self.test_or_fail(predicate, scope);
        self.budget.held_items = held_items;
        match outcome {
            Err(Failure::Suppressible(_)) => Ok(None),
            other => other,
        }
    }

    fn test_or_fail(&mut self, predicate: &'a Predicate, scope: Scope<'_, 'a>) -> Outcome<Truth> {
        match predicate {
            Predicate::And(left, right) => self.connect(left, right, false, scope),
            Predicate::Or(left, right) => self.connect(left, right, true, scope),
            Predicate::Not(operand) => Ok(self.test(operand, scope)?.map(|is_true| !is_true)),
            Predicate::IsUnknown(operand) => Ok(Some(self.test(operand, scope)?.is_none())),
            Predicate::Exists(expr) => self.exists(expr, scope).map(Some),
            Predicate::Comparison(left, comparison, right) => {
                let left = self.operand(left, scope)?;
                let right = self.operand(right, scope)?;
                let style = self.input.style;
                self.any_pair(&left, &right, |left, right| {
                    compare(left, *comparison, right, style)
                })
            }
            Predicate::StartsWith(whole, prefix) => {
                let wholes = self.operand(whole, scope)?;
                let prefixes = self.items(prefix, scope)?;
                self.any_pair(&wholes, &prefixes, |whole, prefix| {
                    Ok(starts_with(whole, prefix))
                })
            }
            Predicate::LikeRegex(text, index) => self.like_regex(text, *index, scope),
        }
    }

    /// Tests `&&` or `||`, either of which has the value `decisive` if one of its operands has.
    fn connect(
        &mut self,
        left: &'a Predicate,
        right: &'a Predicate,
        decisive: bool,
        scope: Scope<'_, 'a>,
    ) -> Outcome<Truth> {
        let left = self.test(left, scope)?;
        if left == Some(decisive) {
            return Ok(left);
        }
        let right = self.test(right, scope)?;
        Ok(if right == Some(!decisive) {
            left
        } else {
            right
        })
    }

    fn like_regex(&mut self, text: &'a Expr, index: usize, scope: Scope<'_, 'a>) -> Outcome<Truth> {
        let path = self.input.path;
        let pattern = &path.patterns[index];
        let texts = self.operand(text, scope)?;
        // There is no second operand, so each text makes one pair with a placeholder.
        self.any_pair(&texts, &[Item::Null], |text, _| match text {
            Item::String(text) => pattern.is_match(text).map(Some).map_err(Failure::Fatal),
            _ => Ok(None),
        })
    }

    /// Says whether some pair of items passes a test. If one pair passes and another is unknown,
    /// the answer is true in lax mode, and unknown in strict mode.
    fn any_pair(
        &mut self,
        lefts: &[Item<'a>],
        rights: &[Item<'a>],
        test: impl Fn(&Item<'a>, &Item<'a>) -> Outcome<Truth>,
    ) -> Outcome<Truth> {
        let mut answer = Some(false);
        for left in lefts {
            for right in rights {
                self.budget.spend(left.weight().max(right.weight()))?;
                match test(left, right)? {
                    Some(false) => {}
                    Some(true) if self.is_lax => return Ok(Some(true)),
                    None if !self.is_lax => return Ok(None),
                    truth => answer = truth,
                }
            }
        }
        Ok(answer)
    }
}
