//! Evaluates a path's expressions and accessors.
//!
//! The search is depth first: each item goes through all the remaining accessors before the next is
//! read. That decides which error is raised, and what has been found by then.
//!
//! Lax mode wraps and unwraps arrays as an accessor needs, and ignores structural errors: those
//! that say that the document has another shape than the path expects.

use covey_sql::error::{Error, Result, SqlState};
use covey_sql::types::Style;
use covey_sql::types::jsonpath::{
    self, Accessor, Expr, LAST_LEVEL, Method, Operator, Path, Primary, Sign, Subscript,
};
use covey_sql::types::numeric::arithmetic::{self, Rounding};
use covey_storage::values::Decimal;
use covey_storage::values::jsonb::Jsonb;

use super::budget::Budget;
use super::item::Item;
use super::object_ids::ObjectIds;
use super::predicates::compile;
use crate::functions::pattern::Pattern;

pub(super) struct CompiledPath {
    pub(super) tree: Path,
    /// There is a pattern for each of the tree's `regexes`.
    pub(super) patterns: Vec<Pattern>,
}

impl CompiledPath {
    pub(super) fn new(text: &str) -> Result<Self> {
        let tree = jsonpath::parse(text)?;
        let patterns = tree.regexes.iter().map(compile).collect::<Result<_>>()?;
        Ok(Self { tree, patterns })
    }
}

#[derive(Clone, Copy)]
pub(super) struct Input<'a> {
    pub(super) path: &'a CompiledPath,
    pub(super) target: Jsonb<'a>,
    /// This is an object. If there is none, every variable is null.
    pub(super) variables: Option<Jsonb<'a>>,
    /// If there is no style, a time with a zone cannot be compared with one that has none.
    pub(super) style: Option<&'a Style>,
}

pub(super) enum Failure {
    /// The data is at fault. This makes a predicate unknown, and silent mode hides it.
    Suppressible(Error),
    Fatal(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        if error.state.is_data_exception() {
            Self::Suppressible(error)
        } else {
            Self::Fatal(error)
        }
    }
}

pub(super) type Outcome<T = ()> = Result<T, Failure>;

/// The items that an expression has given so far.
pub(super) struct Found<'a> {
    pub(super) items: Vec<Item<'a>>,
    stops_at_first: bool,
}

impl Found<'_> {
    pub(super) fn all() -> Self {
        Self {
            items: Vec::new(),
            stops_at_first: false,
        }
    }

    pub(super) fn is_complete(&self) -> bool {
        self.stops_at_first && !self.items.is_empty()
    }
}

/// What the enclosing parts of the path mean for an expression.
#[derive(Clone, Copy)]
pub(super) struct Scope<'s, 'a> {
    /// The value of `@`.
    current: &'s Item<'a>,
    /// The value of `last`.
    last_index: i64,
    ignores_structural_errors: bool,
}

impl Scope<'_, '_> {
    pub(super) fn structural_error(self, state: SqlState, message: &str) -> Outcome {
        if self.ignores_structural_errors {
            return Ok(());
        }
        Err(state.error(message).into())
    }
}

/// What remains to be done with an item.
#[derive(Clone, Copy)]
pub(super) struct Rest<'s, 'a> {
    accessors: &'a [Accessor],
    pub(super) scope: Scope<'s, 'a>,
}

/// The levels that `.**` asks for.
#[derive(Clone, Copy)]
struct Levels {
    first: u32,
    last: u32,
}

pub(super) struct Evaluator<'a> {
    pub(super) input: Input<'a>,
    pub(super) is_lax: bool,
    pub(super) budget: Budget,
    pub(super) object_ids: ObjectIds,
}

/// Says whether lax mode applies an accessor to an array's elements, in place of the array.
fn unwraps_arrays(accessor: &Accessor) -> bool {
    !matches!(
        accessor,
        Accessor::Elements(_)
            | Accessor::AllElements
            | Accessor::Descendants { .. }
            | Accessor::Method(Method::Type | Method::Size)
    )
}

fn single_number<'i>(items: &'i [Item], side: &str, operator: Operator) -> Result<&'i Decimal> {
    match items {
        [Item::Number(number)] => Ok(number),
        _ => Err(SqlState::SINGLETON_SQL_JSON_ITEM_REQUIRED.error(format!(
            "{side} operand of jsonpath operator {} is not a single numeric value",
            operator.symbol()
        ))),
    }
}

impl<'a> Evaluator<'a> {
    pub(super) fn new(input: Input<'a>) -> Self {
        Self {
            input,
            is_lax: !input.path.tree.is_strict,
            budget: Budget::default(),
            object_ids: ObjectIds::default(),
        }
    }

    pub(super) fn find(&mut self, found: &mut Found<'a>) -> Outcome {
        let path = self.input.path;
        self.evaluate(&path.tree.expr, self.outermost_scope(&Item::Null), found)
    }

    pub(super) fn finds_any(&mut self) -> Outcome<bool> {
        let path = self.input.path;
        self.exists(&path.tree.expr, self.outermost_scope(&Item::Null))
    }

    /// The parser allows neither `@` nor `last` in this scope, so their values do not matter.
    fn outermost_scope<'s>(&self, current: &'s Item<'a>) -> Scope<'s, 'a> {
        Scope {
            current,
            last_index: 0,
            ignores_structural_errors: self.is_lax,
        }
    }

    /// Strict mode goes on after the first item, since a later one may raise an error.
    pub(super) fn exists(&mut self, expr: &'a Expr, scope: Scope<'_, 'a>) -> Outcome<bool> {
        let mut found = Found {
            items: Vec::new(),
            stops_at_first: self.is_lax,
        };
        self.evaluate(expr, scope, &mut found)?;
        Ok(!found.items.is_empty())
    }

    pub(super) fn items(&mut self, expr: &'a Expr, scope: Scope<'_, 'a>) -> Outcome<Vec<Item<'a>>> {
        let mut found = Found::all();
        self.evaluate(expr, scope, &mut found)?;
        Ok(found.items)
    }

    /// Evaluates an operand. In lax mode, each array gives way to its elements.
    pub(super) fn operand(
        &mut self,
        expr: &'a Expr,
        scope: Scope<'_, 'a>,
    ) -> Outcome<Vec<Item<'a>>> {
        let items = self.items(expr, scope)?;
        if !self.is_lax || !items.iter().any(|item| matches!(item, Item::Array(_))) {
            return Ok(items);
        }
        let rest = Rest {
            accessors: &[],
            scope,
        };
        let mut found = Found::all();
        for item in items {
            match item {
                Item::Array(_) => self.proceed_with_each(item.children(), rest, &mut found)?,
                _ => found.items.push(item),
            }
        }
        Ok(found.items)
    }

    #[recursive::recursive]
    fn evaluate(&mut self, expr: &'a Expr, scope: Scope<'_, 'a>, found: &mut Found<'a>) -> Outcome {
        let rest = Rest {
            accessors: &expr.accessors,
            scope,
        };
        let item = match &expr.primary {
            Primary::Root => Item::from(self.input.target),
            Primary::Current => scope.current.clone(),
            Primary::Last => Item::Number(scope.last_index.into()),
            Primary::Variable(name) => self.variable(name)?,
            Primary::Null => Item::Null,
            Primary::Boolean(value) => Item::Boolean(*value),
            Primary::Number(number) => Item::Number(number.clone()),
            Primary::String(text) => Item::String(text),
            Primary::Signed(sign, operand) => return self.signed(*sign, operand, rest, found),
            Primary::Arithmetic(left, operator, right) => {
                Item::Number(self.arithmetic(left, *operator, right, scope)?)
            }
            Primary::Predicate(predicate) => self
                .test(predicate, scope)?
                .map_or(Item::Null, Item::Boolean),
        };
        self.proceed(item, rest, found)
    }

    fn variable(&self, name: &str) -> Result<Item<'a>> {
        let Some(variables) = self.input.variables else {
            return Ok(Item::Null);
        };
        Item::Object(variables).member(name).ok_or_else(|| {
            SqlState::UNDEFINED_OBJECT.error(format!("could not find jsonpath variable \"{name}\""))
        })
    }

    fn signed(
        &mut self,
        sign: Sign,
        operand: &'a Expr,
        rest: Rest<'_, 'a>,
        found: &mut Found<'a>,
    ) -> Outcome {
        for item in self.operand(operand, rest.scope)? {
            let number = match item {
                Item::Number(number) if sign == Sign::Minus => arithmetic::negate(&number),
                Item::Number(number) => number,
                // As in PostgreSQL, a test of existence passes over what is no number.
                _ if found.stops_at_first && rest.accessors.is_empty() => continue,
                _ => {
                    let message = format!(
                        "operand of unary jsonpath operator {} is not a numeric value",
                        sign.symbol()
                    );
                    return Err(SqlState::SQL_JSON_NUMBER_NOT_FOUND.error(message).into());
                }
            };
            self.proceed(Item::Number(number), rest, found)?;
            if found.is_complete() {
                break;
            }
        }
        Ok(())
    }

    fn arithmetic(
        &mut self,
        left: &'a Expr,
        operator: Operator,
        right: &'a Expr,
        scope: Scope<'_, 'a>,
    ) -> Outcome<Decimal> {
        let held_items = self.budget.held_items;
        let left = self.operand(left, scope)?;
        let right = self.operand(right, scope)?;
        self.budget.held_items = held_items;
        let left = single_number(&left, "left", operator)?;
        let right = single_number(&right, "right", operator)?;
        Ok(match operator {
            Operator::Add => arithmetic::add(left, right)?,
            Operator::Subtract => arithmetic::subtract(left, right)?,
            Operator::Multiply => arithmetic::multiply(left, right)?,
            Operator::Divide => arithmetic::divide(left, right)?,
            Operator::Remainder => arithmetic::remainder(left, right)?,
        })
    }

    /// Sends an item through the remaining accessors, and adds what comes out to `found`.
    #[recursive::recursive]
    pub(super) fn proceed(
        &mut self,
        item: Item<'a>,
        rest: Rest<'_, 'a>,
        found: &mut Found<'a>,
    ) -> Outcome {
        let weight = item.weight();
        self.budget.spend(weight)?;
        let Some((accessor, accessors)) = rest.accessors.split_first() else {
            self.budget.hold(weight)?;
            found.items.push(item);
            return Ok(());
        };
        let rest = Rest { accessors, ..rest };
        let array = match item.as_array() {
            Some(array) if self.is_lax && unwraps_arrays(accessor) => array,
            _ => return self.access(accessor, item, rest, found),
        };
        for element in array.iter().map(Item::from) {
            self.budget.spend(element.weight())?;
            self.access(accessor, element, rest, found)?;
            if found.is_complete() {
                break;
            }
        }
        Ok(())
    }

    pub(super) fn proceed_with_each(
        &mut self,
        items: impl Iterator<Item = Item<'a>>,
        rest: Rest<'_, 'a>,
        found: &mut Found<'a>,
    ) -> Outcome {
        for item in items {
            self.proceed(item, rest, found)?;
            if found.is_complete() {
                break;
            }
        }
        Ok(())
    }

    fn access(
        &mut self,
        accessor: &'a Accessor,
        item: Item<'a>,
        mut rest: Rest<'_, 'a>,
        found: &mut Found<'a>,
    ) -> Outcome {
        let scope = rest.scope;
        let is_array = matches!(item, Item::Array(_));
        match accessor {
            Accessor::Member(key) => match item.member(key) {
                Some(value) => self.proceed(value, rest, found),
                None if scope.ignores_structural_errors => Ok(()),
                None if item.is_object() => scope.structural_error(
                    SqlState::SQL_JSON_MEMBER_NOT_FOUND,
                    &format!("JSON object does not contain key \"{key}\""),
                ),
                None => scope.structural_error(
                    SqlState::SQL_JSON_MEMBER_NOT_FOUND,
                    "jsonpath member accessor can only be applied to an object",
                ),
            },
            Accessor::AllMembers if item.is_object() => {
                self.proceed_with_each(item.children(), rest, found)
            }
            Accessor::AllMembers => scope.structural_error(
                SqlState::SQL_JSON_OBJECT_NOT_FOUND,
                "jsonpath wildcard member accessor can only be applied to an object",
            ),
            Accessor::Elements(subscripts) if is_array || self.is_lax => {
                self.elements(subscripts, &item, rest, found)
            }
            Accessor::Elements(_) => scope.structural_error(
                SqlState::SQL_JSON_ARRAY_NOT_FOUND,
                "jsonpath array accessor can only be applied to an array",
            ),
            Accessor::AllElements if is_array => {
                self.proceed_with_each(item.children(), rest, found)
            }
            Accessor::AllElements if self.is_lax => self.proceed(item, rest, found),
            Accessor::AllElements => scope.structural_error(
                SqlState::SQL_JSON_ARRAY_NOT_FOUND,
                "jsonpath wildcard array accessor can only be applied to an array",
            ),
            Accessor::Descendants {
                first_level,
                last_level,
            } => {
                let levels = Levels {
                    first: *first_level,
                    last: *last_level,
                };
                rest.scope.ignores_structural_errors = true;
                self.descend(&item, 0, levels, rest, found)
            }
            Accessor::Filter(predicate) => {
                let filter_scope = Scope {
                    current: &item,
                    ..scope
                };
                if self.test(predicate, filter_scope)? == Some(true) {
                    self.proceed(item, rest, found)?;
                }
                Ok(())
            }
            Accessor::Method(method) => self.call(*method, item, rest, found),
            Accessor::Datetime(template) => {
                let datetime = self.datetime(&item, template.as_deref())?;
                self.proceed(datetime, rest, found)
            }
        }
    }

    /// An item that is no array is taken as an array of one element.
    fn elements(
        &mut self,
        subscripts: &'a [Subscript],
        item: &Item<'a>,
        mut rest: Rest<'_, 'a>,
        found: &mut Found<'a>,
    ) -> Outcome {
        let array = item.as_array();
        let last_index = array.map_or(0, |array| array.len() as i64 - 1);
        rest.scope.last_index = last_index;
        for subscript in subscripts {
            let from = self.index(&subscript.from, rest.scope)?;
            let to = match &subscript.to {
                Some(to) => self.index(to, rest.scope)?,
                None => from,
            };
            if from < 0 || from > to || to > last_index {
                rest.scope.structural_error(
                    SqlState::INVALID_SQL_JSON_SUBSCRIPT,
                    "jsonpath array subscript is out of bounds",
                )?;
            }
            let indexes = from.max(0)..=to.min(last_index);
            let elements = indexes.filter_map(|index| match array {
                Some(array) => array.get(index as usize).map(Item::from),
                None => Some(item.clone()),
            });
            self.proceed_with_each(elements, rest, found)?;
            if found.is_complete() {
                break;
            }
        }
        Ok(())
    }

    fn index(&mut self, expr: &'a Expr, scope: Scope<'_, 'a>) -> Outcome<i64> {
        let invalid = |problem: &str| {
            let message = format!("jsonpath array subscript is {problem}");
            Failure::from(SqlState::INVALID_SQL_JSON_SUBSCRIPT.error(message))
        };
        let held_items = self.budget.held_items;
        let items = self.items(expr, scope)?;
        self.budget.held_items = held_items;
        let [Item::Number(number)] = &items[..] else {
            return Err(invalid("not a single numeric value"));
        };
        match arithmetic::round(number, 0, Rounding::TowardZero)? {
            Decimal::Small(whole) if let Ok(index) = i32::try_from(whole.unscaled) => {
                Ok(index.into())
            }
            _ => Err(invalid("out of integer range")),
        }
    }

    #[recursive::recursive]
    fn descend(
        &mut self,
        item: &Item<'a>,
        level: u32,
        levels: Levels,
        rest: Rest<'_, 'a>,
        found: &mut Found<'a>,
    ) -> Outcome {
        self.budget.spend(item.weight())?;
        // `.**{last}` asks for the scalars at every level below the item.
        let wants_leaves = levels.first == LAST_LEVEL && levels.last == LAST_LEVEL;
        if level >= levels.first || (wants_leaves && level > 0 && item.is_scalar()) {
            self.proceed(item.clone(), rest, found)?;
        }
        if level >= levels.last {
            return Ok(());
        }
        for child in item.children() {
            if found.is_complete() {
                break;
            }
            self.descend(&child, level + 1, levels, rest, found)?;
        }
        Ok(())
    }
}
