//! Prints the calls of aggregates, window functions and set-returning functions.

use std::sync::Arc;

use covey_exec::operators::Plan;
use covey_exec::operators::group::aggregate_of;
use covey_exec::operators::series::{Generator, SeriesExec};
use covey_exec::operators::window::WindowExec;
use datafusion::logical_expr::{WindowFrame, WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::window::{
    PlainAggregateWindowExpr, SlidingAggregateWindowExpr, StandardWindowExpr, WindowExpr,
};
use datafusion::physical_plan::aggregates::AggregateMode;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowUDFExpr};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::aggregates::aggregate_name;
use super::columns::column_name;
use super::fragment::Sql;
use super::literal::sql_type_of;
use super::{Expr, InliningBudget, Scope, constant, sort_key};

/// A window function's call, and its frame unless that goes without saying.
pub(super) struct FramedCall {
    pub(super) call: Sql,
    pub(super) frame: Option<String>,
}

/// Returns the call of a window operator, of either kind.
pub(in crate::explain) fn window_call_of(plan: &Plan) -> Option<&Arc<dyn WindowExpr>> {
    match plan.downcast_ref::<WindowExec>() {
        Some(window) => Some(&window.call),
        None => plan
            .downcast_ref::<BoundedWindowAggExec>()?
            .window_expr()
            .first(),
    }
}

pub(super) fn calls_of(operator: &Plan) -> Vec<String> {
    let mut calls = Vec::new();
    if let Some(aggregate) = aggregate_of(operator) {
        for call in aggregate.aggr_expr() {
            let budget = InliningBudget::new();
            let text = Scope::new(operator, &budget).aggregate_call(call).text;
            // The three sums of an interval's parts are one sum in SQL.
            if !calls.contains(&text) {
                calls.push(text);
            }
        }
    } else if let Some(call) = window_call_of(operator) {
        let budget = InliningBudget::new();
        calls.push(
            Scope::new(operator, &budget)
                .window_call(call.as_ref())
                .text,
        );
    } else if let Some(series) = operator.downcast_ref::<SeriesExec>() {
        calls = Scope::new(operator, &InliningBudget::new()).series_calls(series);
    }
    calls
}

/// Finds the first phase of an aggregate, which is the one that reads the arguments of its calls.
fn first_phase(aggregate: &Plan) -> &Plan {
    let mode = aggregate_of(aggregate).map(|aggregate| *aggregate.mode());
    if !matches!(
        mode,
        Some(AggregateMode::Final | AggregateMode::FinalPartitioned)
    ) {
        return aggregate;
    }
    let mut plan = aggregate;
    while let Some(&input) = plan.children().first() {
        plan = input;
        if aggregate_of(plan).is_some() {
            break;
        }
    }
    plan
}

impl Scope<'_> {
    pub(super) fn aggregate_call(self, call: &AggregateFunctionExpr) -> Sql {
        let scope = Scope::new(first_phase(self.operator), self.budget);
        let mut name = aggregate_name(call.fun().name(), call.name());
        let mut args = call.expressions();
        // A distinct numeric has its key as a second argument.
        if call.is_distinct() {
            args.truncate(1);
        }
        let mut arguments = scope.aggregate_arguments(name, &args);
        if call.is_distinct() {
            arguments.text.insert_str(0, "DISTINCT ");
        }
        match call.order_bys() {
            [] => {}
            // The extreme of intervals or of arrays is taken as the first of them in order.
            [key] if name == "any_value" && scope.is_order_of(key, &arguments) => {
                name = if key.options.descending { "max" } else { "min" };
            }
            keys => arguments.text += &format!(" {}", scope.order_by(keys)),
        }
        Sql::atom(format!("{name}({})", arguments.text))
            .typed(sql_type_of(call.field().data_type()))
            .with_elements(arguments.elements)
    }

    /// Whether a key sorts by this value, with its NULLs last.
    fn is_order_of(self, key: &PhysicalSortExpr, value: &Sql) -> bool {
        !key.options.nulls_first && self.print(&key.expr).text == value.text
    }

    pub(super) fn aggregate_arguments(self, name: &str, args: &[Expr]) -> Sql {
        match args {
            [arg] if name == "count" && constant(arg) == Some(&ScalarValue::Int64(Some(1))) => {
                Sql::atom("*")
            }
            [condition, columns @ ..] if name == "collect" => {
                self.collected_columns(condition, columns)
            }
            [left, right] if name == "sum" => self.print(left).infix("*", &self.print(right)),
            [arg] => self.print(arg),
            _ => Sql::atom(Sql::list(&self.print_all(args))),
        }
    }

    fn order_by(self, keys: &[PhysicalSortExpr]) -> String {
        let mut keys = keys.iter().map(|key| sort_key(self.print(&key.expr), key));
        format!("ORDER BY {}", keys.join(", "))
    }

    pub(super) fn window_call(self, window: &dyn WindowExpr) -> Sql {
        let FramedCall { call, frame } = self.framed_call(window);
        let mut clauses = Vec::new();
        if !window.partition_by().is_empty() {
            let keys = self.print_all(window.partition_by());
            clauses.push(format!("PARTITION BY {}", Sql::list(&keys)));
        }
        if !window.order_by().is_empty() {
            clauses.push(self.order_by(window.order_by()));
        }
        if let Some(frame) = frame {
            clauses.push(frame);
        }
        let field = window.field().ok();
        let sql_type = field.and_then(|field| sql_type_of(field.data_type()));
        let clauses = clauses.join(" ");
        let text = format!("{} OVER ({clauses})", call.text);
        let mut elements = call.elements;
        if let Some(elements) = &mut elements {
            elements.window = Some(clauses);
        }
        Sql::atom(text).typed(sql_type).with_elements(elements)
    }

    fn framed_call(self, window: &dyn WindowExpr) -> FramedCall {
        if let Some(aggregate) = aggregate_of_window(window) {
            return FramedCall {
                call: self.aggregate_call(aggregate),
                frame: frame_clause(window.get_window_frame(), window.order_by()),
            };
        }
        let standard = window.as_any().downcast_ref::<StandardWindowExpr>();
        let function = standard.map(|standard| standard.get_standard_func_expr().as_any());
        match function.and_then(|function| function.downcast_ref::<WindowUDFExpr>()) {
            Some(function) => self.window_function(function.fun(), function.args(), window.name()),
            None => FramedCall {
                call: Sql::atom(column_name(window.name())),
                frame: None,
            },
        }
    }

    fn series_calls(self, series: &SeriesExec) -> Vec<String> {
        // The arguments are the input's last columns.
        let schema = self.operator.children()[0].schema();
        let generators = series.values.iter().map(|(generator, _)| *generator);
        let arg_count: usize = generators.clone().map(Generator::arg_count).sum();
        let mut fields = schema
            .fields()
            .iter()
            .skip(schema.fields().len() - arg_count);
        let mut calls = Vec::new();
        for generator in generators {
            let args = fields.by_ref().take(generator.arg_count());
            let args = args
                .map(|field| self.input_column(field.name()))
                .collect_vec();
            match generator {
                Generator::Range(_) => calls.push(Sql::call("generate_series", &args).text),
                // The argument is the call of the function itself, which gives its set as a list.
                Generator::List => calls.push(Sql::list(&args)),
                Generator::Position => {}
            }
        }
        calls
    }
}

fn aggregate_of_window(window: &dyn WindowExpr) -> Option<&AggregateFunctionExpr> {
    if let Some(plain) = window.as_any().downcast_ref::<PlainAggregateWindowExpr>() {
        return Some(plain.get_aggregate_expr());
    }
    let sliding = window
        .as_any()
        .downcast_ref::<SlidingAggregateWindowExpr>()?;
    Some(sliding.get_aggregate_expr())
}

/// Prints one of DataFusion's frames, unless it is the one that a window has by default.
fn frame_clause(frame: &WindowFrame, order_by: &[PhysicalSortExpr]) -> Option<String> {
    let has_default_end = if order_by.is_empty() {
        frame.end_bound.is_unbounded()
    } else {
        frame.units != WindowFrameUnits::Rows && frame.end_bound == WindowFrameBound::CurrentRow
    };
    if frame.start_bound.is_unbounded() && has_default_end {
        None
    } else {
        Some(frame.to_string())
    }
}
