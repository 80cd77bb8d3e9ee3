//! `UNION`, `INTERSECT` and `EXCEPT`. The last two count each row's copies on either side.

use covey_sql::error::{Result, bail};
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use sqlparser::ast::{SetExpr, SetOperator, SetQuantifier};

use crate::bind::scope::Output;
use crate::bind::{Binder, Bound};
use crate::plan::expr::{aggregate_call, case, column};
use crate::plan::{Series, build};

impl Binder<'_> {
    pub(super) fn set_operation(&mut self, body: &SetExpr) -> Result<Bound> {
        let SetExpr::SetOperation {
            op, set_quantifier, ..
        } = body
        else {
            return self.body(body);
        };
        let keeps_copies = match (op, set_quantifier) {
            (SetOperator::Minus, _) => bail!(SYNTAX_ERROR, "syntax error at or near \"{op}\""),
            (_, SetQuantifier::All) => true,
            (_, SetQuantifier::None | SetQuantifier::Distinct) => false,
            (_, other) => bail!(SYNTAX_ERROR, "syntax error at or near \"{other}\""),
        };
        // A chain of unions is one operation, so that a thousand branches make a flat plan.
        let (mut rest, mut branches) = (body, Vec::new());
        while let SetExpr::SetOperation {
            left,
            op: inner,
            set_quantifier: quantifier,
            right,
        } = rest
            && (branches.is_empty()
                || *op == SetOperator::Union && inner == op && quantifier == set_quantifier)
        {
            branches.push(&**right);
            rest = left;
        }
        branches.push(rest);
        let branches: Vec<Bound> = branches
            .into_iter()
            .rev()
            .map(|branch| self.body(branch))
            .collect::<Result<_>>()?;
        let (mut lists, columns) = self.align(&op.to_string(), &branches)?;

        let counts = [self.names.fresh("left"), self.names.fresh("right")];
        if *op != SetOperator::Union {
            for (side, list) in lists.iter_mut().enumerate() {
                list.extend(
                    counts
                        .iter()
                        .enumerate()
                        .map(|(own, name)| lit(i64::from(own == side)).alias(name)),
                );
            }
        }
        let inputs = branches
            .into_iter()
            .zip(lists)
            .map(|(branch, list)| build::project(branch.plan, list));
        let all_rows = build::union(inputs.collect::<Result<_>>()?)?;
        let plan = match op {
            SetOperator::Union if keeps_copies => all_rows,
            SetOperator::Union => self.group_by_columns(all_rows, &columns, Vec::new())?,
            _ => self.compare_sides(
                all_rows,
                &columns,
                counts,
                *op == SetOperator::Intersect,
                keeps_copies,
            )?,
        };
        Ok(Bound { plan, columns })
    }

    /// For each branch, a select list with the common types and names.
    fn align(
        &mut self,
        operator: &str,
        branches: &[Bound],
    ) -> Result<(Vec<Vec<Expr>>, Vec<Output>)> {
        let first = &branches[0].columns;
        if branches
            .iter()
            .any(|branch| branch.columns.len() != first.len())
        {
            bail!(
                SYNTAX_ERROR,
                "each {operator} query must have the same number of columns"
            );
        }
        let (mut lists, mut columns) = (vec![Vec::new(); branches.len()], Vec::new());
        for (place, Output { name, .. }) in first.iter().enumerate() {
            let (values, sql_type) = self.unify(
                operator,
                branches
                    .iter()
                    .map(|branch| branch.columns[place].typed())
                    .collect(),
            )?;
            let output = self.new_column(name, sql_type);
            lists
                .iter_mut()
                .zip(values)
                .for_each(|(list, value)| list.push(value.alias(&output.id)));
            columns.push(output);
        }
        Ok((lists, columns))
    }

    fn compare_sides(
        &mut self,
        rows: LogicalPlan,
        columns: &[Output],
        flags: [String; 2],
        is_intersect: bool,
        keeps_copies: bool,
    ) -> Result<LogicalPlan> {
        let totals = flags.clone().map(|flag| self.names.fresh(&flag));
        let sums = flags
            .iter()
            .zip(&totals)
            .map(|(flag, total)| aggregate_call(sum_udaf(), vec![column(flag)]).alias(total));
        let counted = self.group_by_columns(rows, columns, sums.collect())?;
        let [left, right] = totals.map(column);
        let copies = match (is_intersect, keeps_copies) {
            (true, _) => case(vec![(left.clone().lt(right.clone()), left)], right),
            (false, true) => left - right,
            (false, false) => case(vec![(right.eq(lit(0_i64)), left)], lit(0_i64)),
        };
        if keeps_copies {
            Series::counting(counted, copies, &self.names.fresh("copy"))
        } else {
            build::filter(counted, vec![copies.gt(lit(0_i64))])
        }
    }
}
