//! A prepared statement, as its session keeps it.

use std::sync::Arc;

use covey_planner::bind::ResultColumn;
use covey_sql::syntax::Statement;
use covey_sql::types::SqlType;

/// It is bound anew at each execution, with its parameters as constants.
pub struct Prepared {
    /// `None` if the text was empty.
    pub statement: Option<Statement>,
    pub description: Description,
    pub(crate) text: Arc<str>,
    pub(crate) prepared_micros: i64,
    pub(crate) is_from_sql: bool,
}

pub struct Description {
    pub parameters: Vec<SqlType>,
    /// `None` if the statement gives no rows.
    pub columns: Option<Vec<ResultColumn>>,
}
