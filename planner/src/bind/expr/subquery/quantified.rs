//! Binds `ANY` and `ALL`, over a subquery or an array, and `IN` over a subquery.
//!
//! `ANY` is true if its test holds for some row; else NULL if the test is NULL for some row; else
//! false. `x > ALL (…)` is bound as `NOT (x <= ANY (…))`.

use std::sync::Arc;

use arrow::array::Array;
use arrow::datatypes::DataType;
use covey_exec::functions::Function;
use covey_exec::functions::array::search::{
    EQUALS_ANY, HAS_NULL_ELEMENT, MAX_ELEMENT, MIN_ELEMENT,
};
use covey_sql::ast;
use covey_sql::error::{Result, bail};
use covey_sql::types::{NUMERIC, SqlType, Style, from_members, parse_value, stored_text};
use covey_storage::values::array::Arrays;
use datafusion::common::DFSchema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Operator, lit};
use datafusion::scalar::ScalarValue;

use super::settled_value;
use crate::bind::expr::coerce::only_if;
use crate::bind::expr::comparison::{comparison, comparison_kind};
use crate::bind::expr::{Typed, check_repeatable, negate_if};
use crate::bind::{Binder, Bound};
use crate::plan::build;
use crate::plan::expr::{all, any, null};

/// What `ANY` asks of each row or element.
#[derive(Clone, Copy)]
enum RowTest<'a> {
    Comparison(Operator),
    /// Any other operator, such as `LIKE`, is called by its name.
    Call {
        operator: &'a str,
        is_negated: bool,
    },
}

impl<'a> RowTest<'a> {
    fn new(operator: &'a str, is_negated: bool) -> Self {
        let mut compared = comparison(operator);
        if is_negated {
            compared = compared.and_then(|operator| operator.negate());
        }
        match compared {
            Some(operator) => Self::Comparison(operator),
            None => Self::Call {
                operator,
                is_negated,
            },
        }
    }
}

impl Binder<'_> {
    pub(in crate::bind::expr) fn quantified(
        &mut self,
        left: &ast::Expr,
        operator: &str,
        right: &ast::Expr,
        is_all: bool,
    ) -> Result<Typed> {
        let test = RowTest::new(operator, is_all);
        let holds_for_some = match right {
            ast::Expr::Subquery(query) => self.any_of_query(left, test, query)?,
            _ => self.any_of_array(left, test, right)?,
        };
        Ok(negate_if(is_all)(holds_for_some))
    }

    /// Binds a comparison with `ANY` row of a subquery.
    pub(in crate::bind::expr) fn compare_with_any_row(
        &mut self,
        left: &ast::Expr,
        operator: Operator,
        query: &ast::Query,
    ) -> Result<Typed> {
        self.any_of_query(left, RowTest::Comparison(operator), query)
    }

    fn any_of_query(
        &mut self,
        left: &ast::Expr,
        test: RowTest,
        query: &ast::Query,
    ) -> Result<Typed> {
        let left = self.exprs(left.row_members())?;
        let rows = self.query(query)?;
        self.any_of_rows(left, test, rows)
    }

    fn any_of_array(
        &mut self,
        left: &ast::Expr,
        test: RowTest,
        right: &ast::Expr,
    ) -> Result<Typed> {
        let value = self.expr(left)?;
        let mut array = self.expr(right)?;
        if array.untyped.is_some() {
            array = self.coerce_to_kind(array, value.sql_type.array())?;
        }
        let Some(element_type) = array.sql_type.element() else {
            bail!(
                WRONG_OBJECT_TYPE,
                "op ANY/ALL (array) requires array on right side"
            )
        };
        if let RowTest::Call { operator, .. } = test {
            let result = self.call(operator, vec![value.clone(), Typed::null(element_type)])?;
            if result.sql_type != SqlType::Boolean {
                bail!(
                    WRONG_OBJECT_TYPE,
                    "op ANY/ALL (array) requires operator to yield boolean"
                );
            }
        }
        if let Some(constant) = array.expr.as_literal()
            && !constant.is_null()
        {
            let elements = constant_elements(constant, element_type)?;
            return self.any_of_constants(value, test, elements);
        }
        match test {
            RowTest::Comparison(Operator::Eq) => {
                self.equals_some_element(value, array, element_type)
            }
            RowTest::Comparison(operator) if !array.expr.is_volatile() => {
                self.any_of_extremes(value, operator, array)
            }
            _ => self.any_of_unnested(value, test, array),
        }
    }

    fn any_of_constants(
        &mut self,
        value: Typed,
        test: RowTest,
        elements: Vec<Typed>,
    ) -> Result<Typed> {
        if let RowTest::Comparison(Operator::Eq) = test {
            let rows = elements.into_iter().map(|element| vec![element]).collect();
            return self.is_among(vec![value], rows);
        }
        check_repeatable(&value, elements.len())?;
        let mut outcomes = Vec::new();
        for element in elements {
            outcomes.push(self.apply_row_test(vec![value.clone()], test, vec![element])?);
        }
        Ok(Typed::boolean(any(outcomes)))
    }

    fn equals_some_element(
        &mut self,
        mut value: Typed,
        mut array: Typed,
        element_type: SqlType,
    ) -> Result<Typed> {
        let element = Typed::null(element_type);
        // This only checks that the two types can be compared.
        self.compare_values(value.clone(), Operator::Eq, element.clone())?;
        // The call would take the common type, in which a `real` rounds an integer and a `varchar`
        // counts padding.
        let kind = comparison_kind("=", &[value.clone(), element])?;
        if kind.is_float() || kind.is_text() {
            value = self.coerce_to_kind(value, kind)?;
            array = self.coerce_to_kind(array, kind.array())?;
        }
        self.call_function(&EQUALS_ANY, vec![value, array])
    }

    /// An inequality holds for some element only if it holds for the minimum or the maximum, so it
    /// needs no subquery.
    fn any_of_extremes(&mut self, value: Typed, operator: Operator, array: Typed) -> Result<Typed> {
        let extremes: &[&'static Function] = match operator {
            Operator::Gt | Operator::GtEq => &[&MIN_ELEMENT],
            Operator::Lt | Operator::LtEq => &[&MAX_ELEMENT],
            _ => &[&MIN_ELEMENT, &MAX_ELEMENT],
        };
        check_repeatable(&value, extremes.len())?;
        check_repeatable(&array, extremes.len() + 2)?;
        let mut outcomes = Vec::new();
        for extreme in extremes {
            let element = self.call_function(extreme, vec![array.clone()])?;
            outcomes.push(self.compare_values(value.clone(), operator, element)?);
        }
        let has_null = self
            .call_function(&HAS_NULL_ELEMENT, vec![array.clone()])?
            .expr;
        outcomes.push(has_null.and(null(&DataType::Boolean)));
        let element_count = self.call("cardinality", vec![array])?.expr;
        let has_elements = element_count.gt(lit(0_i32));
        Ok(Typed::boolean(any(outcomes).and(has_elements)))
    }

    /// Tests the elements of an array as the rows of a subquery.
    fn any_of_unnested(&mut self, value: Typed, test: RowTest, array: Typed) -> Result<Typed> {
        let outer_array = self.as_outer_value(&array)?;
        let rows = self.rows_of_calls(false, |binder| {
            let element = binder.call("unnest", vec![outer_array])?;
            Ok(vec![("unnest".into(), element)])
        })?;
        let outcome = self.any_of_rows(vec![value], test, rows)?;
        Ok(only_if(array.expr.is_not_null(), outcome))
    }

    fn any_of_rows(&mut self, left: Vec<Typed>, test: RowTest, rows: Bound) -> Result<Typed> {
        for value in &left {
            check_repeatable(value, 2)?;
        }
        if rows.columns.len() > left.len() {
            bail!(SYNTAX_ERROR, "subquery has too many columns");
        }
        if rows.columns.len() < left.len() {
            bail!(SYNTAX_ERROR, "subquery has too few columns");
        }
        let right: Vec<_> = rows.columns.iter().map(settled_value).collect();
        let mut outer_left = Vec::new();
        for value in &left {
            outer_left.push(self.as_outer_value(value)?);
        }
        let predicate = self.apply_row_test(outer_left, test, right.clone())?;
        let has_match = self.has_row_where(rows.plan.clone(), predicate.clone())?;
        let null_cases = self.null_cases(&left, &right, predicate, rows.plan)?;
        if null_cases.is_empty() {
            return Ok(Typed::boolean(has_match));
        }
        let null_or_false = all(vec![any(null_cases), null(&DataType::Boolean)]);
        Ok(Typed::boolean(has_match.or(null_or_false)))
    }

    /// Lists the conditions under which the predicate is NULL for some row of the plan.
    fn null_cases(
        &mut self,
        left: &[Typed],
        right: &[Typed],
        predicate: Expr,
        plan: LogicalPlan,
    ) -> Result<Vec<Expr>> {
        let outer_schema = Arc::clone(&self.scope().schema);
        let left_may_be_null = may_have_null(left, &outer_schema);
        let right_may_be_null = may_have_null(right, plan.schema());
        let mut cases = Vec::new();
        if let ([left], [right]) = (left, right) {
            // Each side is asked about apart, so that no question pairs every row with every other.
            if left_may_be_null {
                let has_rows = self.has_rows(plan.clone())?;
                cases.push(left.expr.clone().is_null().and(has_rows));
            }
            if right_may_be_null {
                cases.push(self.has_row_where(plan, right.expr.clone().is_null())?);
            }
        } else if left_may_be_null || right_may_be_null {
            cases.push(self.has_row_where(plan, predicate.is_null())?);
        }
        Ok(cases)
    }

    fn apply_row_test(
        &mut self,
        left: Vec<Typed>,
        test: RowTest,
        right: Vec<Typed>,
    ) -> Result<Expr> {
        match test {
            RowTest::Comparison(operator) => self.compare_rows(left, operator, right),
            RowTest::Call {
                operator,
                is_negated,
            } => {
                let result = self.call(operator, [left, right].concat())?;
                let holds = self.argument_of("ANY", result, SqlType::Boolean)?;
                Ok(if is_negated { !holds } else { holds })
            }
        }
    }

    fn has_row_where(&mut self, plan: LogicalPlan, predicate: Expr) -> Result<Expr> {
        let filtered = build::filter(plan, vec![predicate])?;
        self.has_rows(filtered)
    }

    fn as_outer_value(&self, value: &Typed) -> Result<Typed> {
        Ok(Typed {
            expr: self.seen_from_subquery(value.expr.clone())?,
            ..value.clone()
        })
    }
}

fn constant_elements(array: &ScalarValue, element_type: SqlType) -> Result<Vec<Typed>> {
    let column = array.to_array()?;
    let values = from_members(&Arrays::of(&column).used_elements(), element_type)?;
    let mut elements = Vec::with_capacity(values.len());
    for index in 0..values.len() {
        if element_type == NUMERIC && values.is_valid(index) {
            // A number that is read as a literal gets the narrowest type that holds it.
            let text = stored_text(&values, index, NUMERIC)?;
            elements.push(parse_value(&text, NUMERIC, &Style::STORED)?.into());
        } else {
            let value = ScalarValue::try_from_array(&values, index)?;
            elements.push(Typed::new(lit(value), element_type));
        }
    }
    Ok(elements)
}

fn may_have_null(values: &[Typed], schema: &DFSchema) -> bool {
    values
        .iter()
        .any(|value| value.expr.nullable(schema).unwrap_or(true))
}
