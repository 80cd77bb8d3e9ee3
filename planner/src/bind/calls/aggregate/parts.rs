//! Adds to a query the aggregates of DataFusion that one aggregate of SQL is made of.

use std::sync::Arc;

use covey_sql::types::{SqlType, without_modifier};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{AggregateUDF, Expr};

use crate::bind::calls::unpack;
use crate::bind::expr::Typed;

/// Takes the parts of one call, whether that is grouped or goes over a window.
pub(in crate::bind::calls) struct Parts<'a> {
    /// The name of the aggregate, as SQL has it.
    pub(super) name: &'a str,
    pub(super) is_distinct: bool,
    /// Adds a part with its result's type to the query, and gives the column for its value.
    pub(super) add_to_query: &'a mut dyn FnMut(AggregateFunction, SqlType) -> Expr,
}

impl Parts<'_> {
    /// Adds a part, and gives its value.
    pub(super) fn add(
        &mut self,
        function: Arc<AggregateUDF>,
        args: Vec<Expr>,
        result: SqlType,
    ) -> Typed {
        let part =
            AggregateFunction::new_udf(function, args, self.is_distinct, None, Vec::new(), None);
        Typed::new((self.add_to_query)(part, result), result)
    }

    /// Adds a part whose result is of the same kind as its only argument.
    pub(super) fn add_unary(&mut self, function: Arc<AggregateUDF>, args: Vec<Typed>) -> Typed {
        let [value] = unpack(args);
        self.add(function, vec![value.expr], without_modifier(value.sql_type))
    }
}
