//! A prepared statement, as its session keeps it.

use std::sync::Arc;

use covey_planner::bind::ResultColumn;
use covey_sql::ast::Statement;
use covey_sql::types::SqlType;

/// A prepared statement is bound anew at each execution, with its parameters as constants.
pub struct Prepared {
    /// The statement, or `None` if the text was empty.
    pub statement: Option<Statement>,
    pub description: Description,
    pub(crate) text: Arc<str>,
    pub(crate) prepared_micros: i64,
    /// Whether `PREPARE` made the statement, and not a message of the protocol.
    pub(crate) is_from_sql: bool,
}

pub struct Description {
    pub parameters: Vec<SqlType>,
    /// The columns of the result, or `None` if the statement gives no rows.
    pub columns: Option<Vec<ResultColumn>>,
}
