//! Errors as clients see them: each has PostgreSQL's SQLSTATE.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SqlState(Cow<'static, str>);

macro_rules! states {
    ($($name:ident = $code:literal,)*) => {
        impl SqlState {
            $(pub const $name: Self = Self(Cow::Borrowed($code));)*
        }
    };
}

states! {
    SUCCESSFUL_COMPLETION = "00000",
    WARNING = "01000",
    PRIVILEGE_NOT_REVOKED = "01006",
    PRIVILEGE_NOT_GRANTED = "01007",
    CONNECTION_FAILURE = "08006",
    PROTOCOL_VIOLATION = "08P01",
    FEATURE_NOT_SUPPORTED = "0A000",
    INVALID_GRANT_OPERATION = "0LP01",
    CARDINALITY_VIOLATION = "21000",
    DATA_EXCEPTION = "22000",
    STRING_DATA_RIGHT_TRUNCATION = "22001",
    NUMERIC_VALUE_OUT_OF_RANGE = "22003",
    NULL_VALUE_NOT_ALLOWED = "22004",
    INVALID_DATETIME_FORMAT = "22007",
    DATETIME_FIELD_OVERFLOW = "22008",
    INVALID_TIME_ZONE_DISPLACEMENT = "22009",
    SEQUENCE_GENERATOR_LIMIT_EXCEEDED = "2200H",
    SUBSTRING_ERROR = "22011",
    DIVISION_BY_ZERO = "22012",
    INVALID_WINDOW_OFFSET = "22013",
    INVALID_ARGUMENT_FOR_NTILE = "22014",
    INTERVAL_FIELD_OVERFLOW = "22015",
    INVALID_ARGUMENT_FOR_NTH_VALUE = "22016",
    INVALID_REGULAR_EXPRESSION = "2201B",
    INVALID_ARGUMENT_FOR_LOGARITHM = "2201E",
    INVALID_ARGUMENT_FOR_POWER = "2201F",
    INVALID_ARGUMENT_FOR_WIDTH_BUCKET = "2201G",
    INVALID_ROW_COUNT_IN_LIMIT = "2201W",
    INVALID_ROW_COUNT_IN_OFFSET = "2201X",
    CHARACTER_NOT_IN_REPERTOIRE = "22021",
    INVALID_PARAMETER_VALUE = "22023",
    INVALID_ESCAPE_SEQUENCE = "22025",
    ARRAY_SUBSCRIPT_ERROR = "2202E",
    INVALID_TABLESAMPLE_ARGUMENT = "2202H",
    INVALID_ARGUMENT_FOR_SQL_JSON_DATETIME = "22031",
    INVALID_SQL_JSON_SUBSCRIPT = "22033",
    NON_NUMERIC_SQL_JSON_ITEM = "22036",
    SINGLETON_SQL_JSON_ITEM_REQUIRED = "22038",
    SQL_JSON_ARRAY_NOT_FOUND = "22039",
    SQL_JSON_MEMBER_NOT_FOUND = "2203A",
    SQL_JSON_NUMBER_NOT_FOUND = "2203B",
    SQL_JSON_OBJECT_NOT_FOUND = "2203C",
    INVALID_TEXT_REPRESENTATION = "22P02",
    INVALID_BINARY_REPRESENTATION = "22P03",
    BAD_COPY_FILE_FORMAT = "22P04",
    UNTRANSLATABLE_CHARACTER = "22P05",
    NOT_NULL_VIOLATION = "23502",
    UNIQUE_VIOLATION = "23505",
    CHECK_VIOLATION = "23514",
    ACTIVE_SQL_TRANSACTION = "25001",
    READ_ONLY_SQL_TRANSACTION = "25006",
    NO_ACTIVE_SQL_TRANSACTION = "25P01",
    IN_FAILED_SQL_TRANSACTION = "25P02",
    IDLE_IN_TRANSACTION_SESSION_TIMEOUT = "25P03",
    INVALID_SQL_STATEMENT_NAME = "26000",
    INVALID_AUTHORIZATION_SPECIFICATION = "28000",
    INVALID_PASSWORD = "28P01",
    DEPENDENT_OBJECTS_STILL_EXIST = "2BP01",
    INVALID_CURSOR_NAME = "34000",
    INVALID_SAVEPOINT_SPECIFICATION = "3B001",
    INVALID_CATALOG_NAME = "3D000",
    INVALID_SCHEMA_NAME = "3F000",
    SERIALIZATION_FAILURE = "40001",
    STATEMENT_COMPLETION_UNKNOWN = "40003",
    INSUFFICIENT_PRIVILEGE = "42501",
    SYNTAX_ERROR = "42601",
    INVALID_NAME = "42602",
    DUPLICATE_COLUMN = "42701",
    AMBIGUOUS_COLUMN = "42702",
    UNDEFINED_COLUMN = "42703",
    UNDEFINED_OBJECT = "42704",
    DUPLICATE_OBJECT = "42710",
    DUPLICATE_ALIAS = "42712",
    AMBIGUOUS_FUNCTION = "42725",
    GROUPING_ERROR = "42803",
    DATATYPE_MISMATCH = "42804",
    WRONG_OBJECT_TYPE = "42809",
    INVALID_FOREIGN_KEY = "42830",
    CANNOT_COERCE = "42846",
    UNDEFINED_FUNCTION = "42883",
    GENERATED_ALWAYS = "428C9",
    RESERVED_NAME = "42939",
    UNDEFINED_TABLE = "42P01",
    UNDEFINED_PARAMETER = "42P02",
    DUPLICATE_CURSOR = "42P03",
    DUPLICATE_DATABASE = "42P04",
    DUPLICATE_PREPARED_STATEMENT = "42P05",
    DUPLICATE_SCHEMA = "42P06",
    DUPLICATE_TABLE = "42P07",
    INVALID_COLUMN_REFERENCE = "42P10",
    INVALID_TABLE_DEFINITION = "42P16",
    INVALID_OBJECT_DEFINITION = "42P17",
    INDETERMINATE_DATATYPE = "42P18",
    INVALID_RECURSION = "42P19",
    WINDOWING_ERROR = "42P20",
    INSUFFICIENT_RESOURCES = "53000",
    DISK_FULL = "53100",
    OUT_OF_MEMORY = "53200",
    TOO_MANY_CONNECTIONS = "53300",
    PROGRAM_LIMIT_EXCEEDED = "54000",
    STATEMENT_TOO_COMPLEX = "54001",
    TOO_MANY_COLUMNS = "54011",
    OBJECT_NOT_IN_PREREQUISITE_STATE = "55000",
    OBJECT_IN_USE = "55006",
    CANT_CHANGE_RUNTIME_PARAM = "55P02",
    QUERY_CANCELED = "57014",
    ADMIN_SHUTDOWN = "57P01",
    CANNOT_CONNECT_NOW = "57P03",
    IDLE_SESSION_TIMEOUT = "57P05",
    IO_ERROR = "58030",
    UNDEFINED_FILE = "58P01",
    SNAPSHOT_TOO_OLD = "72000",
    INTERNAL_ERROR = "XX000",
    DATA_CORRUPTED = "XX001",
}

impl SqlState {
    /// Whether it is of the class 22, for a value that is not valid.
    pub fn is_data_exception(&self) -> bool {
        self.code().starts_with("22")
    }

    pub fn code(&self) -> &str {
        &self.0
    }

    pub fn error(self, message: impl Into<String>) -> Error {
        Error(Box::new(Report {
            state: self,
            message: message.into(),
            detail: None,
            hint: None,
            context: None,
            position: None,
            offset: None,
            is_node_loss: false,
        }))
    }
}

/// Messages are lowercase facts. Advice goes in the hint.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub state: SqlState,
    pub message: String,
    pub detail: Option<String>,
    pub hint: Option<String>,
    pub context: Option<String>,
    /// Where the fault lies, in characters of the statement's text, counted from 1.
    pub position: Option<usize>,
    /// The byte of the text at which the fault lies. It gives the position once the text is at
    /// hand.
    offset: Option<usize>,
    /// Whether a node was lost, so that the statement may succeed on the others.
    pub is_node_loss: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Error(Box<Report>);

/// Returns an error: `bail!(SYNTAX_ERROR, "format {arguments}")`.
#[macro_export]
macro_rules! bail {
    ($state:ident, $($message:tt)*) => {
        return Err($crate::error::SqlState::$state.error(format!($($message)*)).into())
    };
}
pub use crate::bail;

/// DataFusion carries our errors between nodes as text only, so they travel as JSON after this.
const SHIPPED: &str = "covey-error:";

impl Error {
    pub fn unsupported(feature: impl fmt::Display) -> Self {
        SqlState::FEATURE_NOT_SUPPORTED.error(format!("{feature} is not supported"))
    }

    pub fn bug(what: impl fmt::Display) -> Self {
        SqlState::INTERNAL_ERROR.error(format!("internal error: {what}"))
    }

    pub fn from_panic(payload: Box<dyn std::any::Any + Send>) -> Self {
        let text = payload
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(payload.downcast_ref::<&str>().copied());
        Self::bug(text.unwrap_or("a task panicked"))
    }

    pub fn node_lost(cause: impl fmt::Display) -> Self {
        let mut error = SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE
            .error("a node stopped answering while it ran this statement");
        error.0.is_node_loss = true;
        error
            .with_detail(cause.to_string())
            .with_hint("Run the statement again.")
    }

    pub fn spill_failure(cause: std::io::Error) -> Self {
        let mut error = Self::from(cause);
        error.0.message = format!("cannot spill to the disk of --node-dir: {error}");
        error
    }

    pub fn with_detail(mut self, detail: impl Into<String>) -> Self {
        self.0.detail = Some(detail.into());
        self
    }

    pub fn without_detail(mut self) -> Self {
        self.0.detail = None;
        self
    }

    /// For what is reported, but ends nothing.
    pub fn into_notice(mut self, preface: &str) -> Self {
        (self.0.state, self.0.message) =
            (SqlState::SUCCESSFUL_COMPLETION, format!("{preface}{self}"));
        self
    }

    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    pub fn with_context(mut self, context: String) -> Self {
        self.0.context = Some(context);
        self
    }

    /// Says at which byte of the text the fault lies, unless that is known already.
    pub fn at(mut self, offset: usize) -> Self {
        self.0.offset.get_or_insert(offset);
        self
    }

    pub(crate) fn offset(&self) -> Option<usize> {
        self.0.offset
    }

    /// Forgets where the fault lies, since that is in other text than the statement's.
    pub fn unlocated(mut self) -> Self {
        self.0.offset = None;
        self
    }

    /// Gives the error its position in the text that it is about.
    pub fn within(mut self, text: &str) -> Self {
        if let Some(before) = self.0.offset.and_then(|offset| text.get(..offset)) {
            self.0.position = Some(before.chars().count() + 1);
        }
        self
    }

    pub fn ship(&self) -> String {
        format!("{SHIPPED}{}", serde_json::json!(self))
    }

    pub fn unship(text: &str) -> Option<Self> {
        serde_json::Deserializer::from_str(text.split_once(SHIPPED)?.1)
            .into_iter()
            .next()?
            .ok()
    }
}

impl Deref for Error {
    type Target = Report;

    fn deref(&self) -> &Report {
        &self.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        let root = error.find_root();
        if let Some(ours) = Self::unship(&root.message()) {
            return ours;
        }
        let mut causes =
            std::iter::successors(Some(root as &dyn std::error::Error), |cause| cause.source());
        if causes.any(|cause| cause.downcast_ref().is_some_and(is_disk_full)) {
            return Self::spill_failure(std::io::ErrorKind::StorageFull.into());
        }
        match root {
            DataFusionError::ResourcesExhausted(detail) => SqlState::OUT_OF_MEMORY
                .error("out of memory")
                .with_detail(detail),
            DataFusionError::NotImplemented(detail) => {
                Self::unsupported("this query").with_detail(detail)
            }
            // All of our own external errors were unshipped above, so these are the network's.
            DataFusionError::External(_) | DataFusionError::IoError(_) => {
                Self::node_lost(root.message())
            }
            // The library has no kind of error for this.
            _ if root.message().contains("waiting for the plan to be set") => {
                SqlState::INSUFFICIENT_RESOURCES
                    .error("a node did not get its part of the plan in time")
                    .with_hint(
                        "The cluster is too busy for so large a plan. \
                         Run it again, or simplify its subqueries.",
                    )
            }
            _ => Self::bug(root.message()),
        }
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::Execution(error.ship())
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::bug(error)
    }
}

fn is_disk_full(error: &std::io::Error) -> bool {
    matches!(
        error.kind(),
        std::io::ErrorKind::StorageFull | std::io::ErrorKind::QuotaExceeded
    )
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        if is_disk_full(&error) {
            SqlState::DISK_FULL
        } else {
            SqlState::IO_ERROR
        }
        .error(error.to_string())
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::bug(error)
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        error
            .try_into_panic()
            .map_or_else(Self::bug, Self::from_panic)
    }
}
