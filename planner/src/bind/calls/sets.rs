//! Set-returning functions. Each call is stood for by a column, and the rows are expanded before that is read.

use covey_exec::functions::declaration::{Function, Parameter, Returns, Signature};
use covey_exec::operators::series::Generator;
use covey_sql::error::{Result, bail};
use covey_sql::types::SqlType::{BigInt, Integer};
use covey_sql::types::datetime::Zone;
use covey_sql::types::{INTERVAL, RECORD, SqlType, TIMESTAMP, TIMESTAMPTZ};
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::NUMERIC;
use super::rewrites::Rewrite::{self, WithBinder};
use crate::bind::expr::{Typed, numeric};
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
    Ok(binder.record(vec![("x".into(), element), ("n".into(), position)]))
}

impl Binder<'_> {
    fn series_call(&mut self, mut args: Vec<Typed>) -> Result<Typed> {
        args.resize(3, Typed::integer(1));
        let (zone, (args, sql_type)) = match args[0].sql_type {
            SqlType::Timestamp(_) => (
                Zone::Utc,
                (args.into_iter().map(|arg| arg.expr).collect(), TIMESTAMP),
            ),
            SqlType::TimestampTz(_) => (
                self.style().zone,
                (args.into_iter().map(|arg| arg.expr).collect(), TIMESTAMPTZ),
            ),
            _ => (Zone::Utc, self.unify("generate_series", args)?),
        };
        let sql_type = match sql_type {
            SqlType::Numeric(shape) if shape.scale < numeric::shape(NUMERIC).scale => {
                numeric::exact(shape.whole_digits(), shape.scale)
            }
            other => other,
        };
        self.add_set("generate_series", Generator::Range(zone), args, sql_type)
    }

    pub(super) fn add_set(
        &mut self,
        name: &str,
        generator: Generator,
        args: Vec<Expr>,
        sql_type: SqlType,
    ) -> Result<Typed> {
        if let Some(clause) = self
            .scope()
            .no_windows_in
            .filter(|&clause| clause != "GROUP BY")
        {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "set-returning functions are not allowed in {clause}"
            );
        }
        if let Some(earlier) = self
            .scope()
            .sets
            .iter()
            .find(|earlier| earlier.generator == generator && earlier.args == args)
        {
            return Ok(earlier.value.typed());
        }
        let value = self.new_column(name, sql_type);
        self.scope().sets.push(SetCall {
            generator,
            args,
            value: value.clone(),
        });
        Ok(value.typed())
    }

    /// Whether it needs a value of one of this query's set-returning functions.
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
        self.scope()
            .sets
            .iter()
            .any(|call| read.contains(&call.value.id))
    }

    /// Calls go in step, except that one comes after those whose values it takes. If they are to be numbered, it also
    /// gives a column for each step, which counts the rows that the step makes of one.
    pub(in crate::bind) fn expand(
        &mut self,
        mut plan: LogicalPlan,
        mut calls: Vec<SetCall>,
        is_numbered: bool,
    ) -> Result<(LogicalPlan, Vec<Output>)> {
        let mut positions = Vec::new();
        while !calls.is_empty() {
            let waiting: Vec<_> = calls.iter().map(|call| call.value.id.clone()).collect();
            let ready: Vec<_> = calls
                .extract_if(.., |call| {
                    call.args
                        .iter()
                        .flat_map(columns_in)
                        .all(|id| !waiting.contains(&id))
                })
                .collect();
            plan = self.supply(plan, ready.iter().flat_map(|call| &call.args))?;
            let mut values: Vec<_> = ready
                .into_iter()
                .map(|call| {
                    (
                        call.generator,
                        call.args,
                        call.value.id,
                        call.value.sql_type.arrow(),
                    )
                })
                .collect();
            if is_numbered {
                let position = self.new_column("ordinality", BigInt);
                values.push((
                    Generator::Position,
                    Vec::new(),
                    position.id.clone(),
                    BigInt.arrow(),
                ));
                positions.push(position);
            }
            plan = Series::plan(plan, values)?;
        }
        Ok((plan, positions))
    }

    /// The rows of some functions by themselves, as in `FROM`. `bind` gives the columns.
    pub(in crate::bind) fn rows_of_calls(
        &mut self,
        is_numbered: bool,
        bind: impl FnOnce(&mut Self) -> Result<Vec<(String, Typed)>>,
    ) -> Result<Bound> {
        self.within(
            Scope {
                no_windows_in: None,
                ..Scope::bare(Namespace::default(), "functions in FROM")
            },
            |binder| {
                let mut values = bind(binder)?;
                let calls = std::mem::take(&mut binder.scope().sets);
                if !binder.scope().windows.is_empty() {
                    bail!(
                        WINDOWING_ERROR,
                        "window functions are not allowed in functions in FROM"
                    );
                }
                let (plan, positions) = binder.expand(build::one_row(), calls, is_numbered)?;
                if is_numbered {
                    let position = positions
                        .last()
                        .map_or_else(|| Typed::integer(1).widen(BigInt), Output::typed);
                    values.push(("ordinality".into(), position));
                }
                let (exprs, columns) = binder.name_all(values);
                Ok(Bound {
                    plan: build::project(binder.supply(plan, &exprs)?, exprs)?,
                    columns,
                })
            },
        )
    }
}
