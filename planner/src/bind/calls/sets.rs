//! Binds set-returning functions. A column stands for each call, and the rows are expanded before
//! that column is read.

use covey_exec::functions::declaration::{Function, Parameter, Returns, Signature};
use covey_exec::operators::series::Generator;
use covey_sql::error::{Result, bail};
use covey_sql::types::SqlType::{BigInt, Integer};
use covey_sql::types::datetime::Zone;
use covey_sql::types::{INTERVAL, NUMERIC, RECORD, SqlType, TIMESTAMP, TIMESTAMPTZ};
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::rewrites::Rewrite::{self, WithBinder};
use crate::bind::expr::Typed;
use crate::bind::expr::cast::convert;
use crate::bind::scope::{Namespace, Output, Scope, SetCall};
use crate::bind::{Binder, Bound};
use crate::plan::expr::columns_in;
use crate::plan::{Series, build};

pub(super) static FUNCTIONS: &[&Function] = &[
    &Function::rewrite(
        "generate_series",
        &[
            series(&[Integer, Integer], &Returns::Is(Integer)),
            series(&[Integer, Integer, Integer], &Returns::Is(Integer)),
            series(&[BigInt, BigInt], &Returns::Is(BigInt)),
            series(&[BigInt, BigInt, BigInt], &Returns::Is(BigInt)),
            series(&[NUMERIC, NUMERIC], &Returns::Is(NUMERIC)),
            series(&[NUMERIC, NUMERIC, NUMERIC], &Returns::Is(NUMERIC)),
            series(&[TIMESTAMP, TIMESTAMP, INTERVAL], &Returns::Is(TIMESTAMP)),
        ],
        &SERIES,
    ),
    &Function::rewrite(
        "generate_series",
        &[series(
            &[TIMESTAMPTZ, TIMESTAMPTZ, INTERVAL],
            &Returns::Is(TIMESTAMPTZ),
        )],
        &SERIES,
    )
    .stable(),
    &Function::rewrite(
        "_pg_expandarray",
        &[Signature::general(
            &[Parameter::Array],
            Returns::Set(&Returns::Is(RECORD)),
        )],
        &WithBinder(expand_array),
    ),
];

static SERIES: Rewrite = WithBinder(|binder, args| binder.series_call(args));

const fn series(parameters: &'static [SqlType], row: &'static Returns) -> Signature {
    Signature::returning(parameters, Returns::Set(row))
}

/// Gives each element of an array as the field `x`, and its position as `n`.
fn expand_array(binder: &mut Binder, args: Vec<Typed>) -> Result<Typed> {
    let count = binder.call("cardinality", args.clone())?;
    let element = binder.call("unnest", args)?;
    let position = binder.series_call(vec![Typed::integer(1), count])?;
    binder.record(vec![("x".into(), element), ("n".into(), position)])
}

/// Takes out the calls that need the value of none of the pending calls.
fn take_ready(pending: &mut Vec<SetCall>) -> Vec<SetCall> {
    let pending_ids: Vec<_> = pending.iter().map(|call| call.value.id.clone()).collect();
    let is_ready = |call: &mut SetCall| {
        let mut inputs = call.args.iter().flat_map(columns_in);
        inputs.all(|id| !pending_ids.contains(&id))
    };
    pending.extract_if(.., is_ready).collect()
}

impl Binder<'_> {
    fn series_call(&mut self, mut args: Vec<Typed>) -> Result<Typed> {
        // The step is 1 unless it is given.
        args.resize(3, Typed::integer(1));
        match args[0].sql_type {
            SqlType::Timestamp(_) => self.time_series(args, Zone::Utc, TIMESTAMP),
            SqlType::TimestampTz(_) => self.time_series(args, self.style().zone, TIMESTAMPTZ),
            SqlType::Numeric(_) => self.numeric_series(args),
            _ => self.integer_series(args),
        }
    }

    fn time_series(&mut self, args: Vec<Typed>, zone: Zone, sql_type: SqlType) -> Result<Typed> {
        let args = args.into_iter().map(|arg| arg.expr).collect();
        self.add_set("generate_series", Generator::Range(zone), args, sql_type)
    }

    fn numeric_series(&mut self, args: Vec<Typed>) -> Result<Typed> {
        let to_variable = |arg| convert(arg, NUMERIC).expr;
        let args = args.into_iter().map(to_variable).collect();
        let generator = Generator::Range(Zone::Utc);
        self.add_set("generate_series", generator, args, NUMERIC)
    }

    fn integer_series(&mut self, args: Vec<Typed>) -> Result<Typed> {
        let (args, sql_type) = self.unify("generate_series", args)?;
        let generator = Generator::Range(Zone::Utc);
        self.add_set("generate_series", generator, args, sql_type)
    }

    /// Adds a call to the query, unless it has an equal one, and gives the column for its values.
    pub(super) fn add_set(
        &mut self,
        name: &str,
        generator: Generator,
        args: Vec<Expr>,
        sql_type: SqlType,
    ) -> Result<Typed> {
        if let Some(clause) = self.scope().no_windows_in
            && clause != "GROUP BY"
        {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "set-returning functions are not allowed in {clause}"
            );
        }
        for earlier in &self.scope().sets {
            if earlier.generator == generator && earlier.args == args {
                return Ok(earlier.value.typed());
            }
        }
        let value = self.new_column(name, sql_type);
        self.scope().sets.push(SetCall {
            generator,
            args,
            value: value.clone(),
        });
        Ok(value.typed())
    }

    /// Says whether an expression needs a value of one of this query's set-returning functions.
    pub(in crate::bind) fn reads_set(&mut self, value: &Expr) -> bool {
        if self.scopes.last().is_none_or(|scope| scope.sets.is_empty()) {
            return false;
        }
        let mut read = columns_in(value);
        for subquery in self.scope().subqueries.clone() {
            if read.contains(&subquery.id) {
                read.extend(self.read_by_subquery(&subquery));
            }
        }
        let calls = &self.scope().sets;
        calls.iter().any(|call| read.contains(&call.value.id))
    }

    /// Expands the rows of a plan by these calls. Calls go in step, except that one comes after
    /// those whose values it takes. If the rows are to be numbered, this also gives a column for
    /// each step, which counts the rows that the step makes of one.
    pub(in crate::bind) fn expand(
        &mut self,
        mut plan: LogicalPlan,
        mut calls: Vec<SetCall>,
        is_numbered: bool,
    ) -> Result<(LogicalPlan, Vec<Output>)> {
        let mut positions = Vec::new();
        while !calls.is_empty() {
            let mut ready = take_ready(&mut calls);
            plan = self.supply(plan, ready.iter().flat_map(|call| &call.args))?;
            if is_numbered {
                let position = self.new_column("ordinality", BigInt);
                ready.push(SetCall {
                    generator: Generator::Position,
                    args: Vec::new(),
                    value: position.clone(),
                });
                positions.push(position);
            }
            let mut values = Vec::new();
            for call in ready {
                let data_type = call.value.sql_type.arrow();
                values.push((call.generator, call.args, call.value.id, data_type));
            }
            plan = Series::plan(plan, values)?;
        }
        Ok((plan, positions))
    }

    /// Gives the rows of some functions by themselves, as in `FROM`. `bind` gives the columns.
    pub(in crate::bind) fn rows_of_calls(
        &mut self,
        is_numbered: bool,
        bind: impl FnOnce(&mut Self) -> Result<Vec<(String, Typed)>>,
    ) -> Result<Bound> {
        // Set-returning functions are refused wherever windows are, so both are let in here, and
        // windows are refused afterwards.
        let scope = Scope {
            no_windows_in: None,
            ..Scope::bare(Namespace::default(), "functions in FROM")
        };
        self.within(scope, |binder| {
            let values = bind(binder)?;
            binder.expand_from_one_row(values, is_numbered)
        })
    }

    /// Plans these values, with the scope's set-returning functions as the only source of rows.
    fn expand_from_one_row(
        &mut self,
        mut values: Vec<(String, Typed)>,
        is_numbered: bool,
    ) -> Result<Bound> {
        let calls = std::mem::take(&mut self.scope().sets);
        if !self.scope().windows.is_empty() {
            bail!(
                WINDOWING_ERROR,
                "window functions are not allowed in functions in FROM"
            );
        }
        let (plan, positions) = self.expand(build::one_row(), calls, is_numbered)?;
        if is_numbered {
            let position = match positions.last() {
                Some(position) => position.typed(),
                None => Typed::integer(1).widen(BigInt),
            };
            values.push(("ordinality".into(), position));
        }
        let (exprs, columns) = self.name_all(values);
        let input = self.supply(plan, &exprs)?;
        let plan = build::project(input, exprs)?;
        Ok(Bound { plan, columns })
    }
}
