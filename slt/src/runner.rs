//! Runs one sqllogictest file over the wire.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use async_trait::async_trait;
use sqllogictest::{
    AsyncDB, Condition, DBOutput, DefaultColumnType, Normalizer, QueryExpect, Record, Runner,
};
use tokio_postgres::{Client, Config, SimpleQueryMessage};

/// SQLite's corpus hashes a result of more values than this, unless a file says otherwise.
const CORPUS_HASH_THRESHOLD: usize = 8;

/// The servers on which a file or a query runs.
#[derive(Clone)]
pub struct Target {
    /// The servers, which a file's connections take in turn.
    pub servers: Vec<Config>,
    /// Whether even tiny tables' rows are sent through the distributed path.
    pub is_forced: bool,
}

#[derive(Default)]
pub struct Report {
    pub passed: usize,
    pub failures: Vec<String>,
}

/// The label by which `onlyif` and `skipif` name this engine.
const LABEL: &str = "postgresql";

/// The types that the record being run expects, if its file is from SQLite's corpus.
#[derive(Clone, Default)]
struct CorpusTypes(Arc<Mutex<Vec<DefaultColumnType>>>);

impl CorpusTypes {
    fn lock(&self) -> MutexGuard<'_, Vec<DefaultColumnType>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Runs every record of a file, and reports those that fail.
///
/// Files named `*.test` follow the conventions of SQLite's corpus: a value is shown as the type
/// that its record names. In any other, values are compared as the server wrote them.
pub async fn run_file(target: &Target, path: &Path) -> Result<Report> {
    let is_corpus = path
        .extension()
        .is_some_and(|extension| extension == "test");
    let corpus_types = CorpusTypes::default();
    let mut opened_count = 0;
    let mut runner = Runner::new(|| {
        let server = target.servers[opened_count % target.servers.len()].clone();
        opened_count += 1;
        Session::open(server, target.is_forced, corpus_types.clone())
    });
    runner.add_label(LABEL);
    runner.with_validator(same_values);
    runner.with_hash_threshold(if is_corpus { CORPUS_HASH_THRESHOLD } else { 0 });

    let mut report = Report::default();
    // Whether the conditions so far rule out the next query, statement or `halt`.
    let mut is_skipped = false;
    for record in parse(path)? {
        match &record {
            Record::Condition(Condition::OnlyIf { label }) => is_skipped |= label != LABEL,
            Record::Condition(Condition::SkipIf { label }) => is_skipped |= label == LABEL,
            Record::Halt { .. } if is_skipped => is_skipped = false,
            Record::Halt { .. } => break,
            Record::System { .. } | Record::Include { .. } => {
                let path = path.display();
                anyhow::bail!("{path}: `system` and `include` are not supported");
            }
            Record::Query { expected, .. } => {
                if is_corpus && let QueryExpect::Results { types, .. } = expected {
                    corpus_types.lock().clone_from(types);
                }
            }
            _ => {}
        }
        let is_test = matches!(record, Record::Query { .. } | Record::Statement { .. });
        if is_test && is_skipped {
            is_skipped = false;
            continue;
        }
        match runner.run_async(record).await {
            Ok(_) if is_test => report.passed += 1,
            Ok(_) => {}
            Err(failure) => report.failures.push(failure.to_string()),
        }
    }
    Ok(report)
}

fn parse(path: &Path) -> Result<Vec<Record<DefaultColumnType>>> {
    let text = std::fs::read_to_string(path)?;
    let lines: Vec<_> = text.lines().map(without_remark).collect();
    let name = path.display().to_string();
    Ok(sqllogictest::parse_with_name(&lines.join("\n"), name)?)
}

/// Cuts off a remark after a condition. SQLite's corpus has those, and the parser would refuse
/// them.
fn without_remark(line: &str) -> &str {
    let is_condition = line.starts_with("onlyif ") || line.starts_with("skipif ");
    match line.split_once('#') {
        Some((condition, _)) if is_condition => condition,
        _ => line,
    }
}

/// Whether a result has the expected values, which may stand a row to a line, or one to a line.
fn same_values(normalize: Normalizer, actual: &[Vec<String>], expected: &[String]) -> bool {
    let one_to_a_line = actual
        .iter()
        .flatten()
        .map(normalize)
        .eq(expected.iter().map(normalize));
    one_to_a_line || sqllogictest::default_validator(normalize, actual, expected)
}

#[derive(Debug, thiserror::Error)]
#[error("{}", message_of(.0))]
struct ServerError(#[from] tokio_postgres::Error);

/// The server's own message, if the error is the server's.
fn message_of(error: &tokio_postgres::Error) -> String {
    match error.as_db_error() {
        Some(error) => error.message().to_owned(),
        None => error.to_string(),
    }
}

struct Session {
    client: Client,
    corpus_types: CorpusTypes,
}

impl Session {
    async fn open(
        server: Config,
        is_forced: bool,
        corpus_types: CorpusTypes,
    ) -> Result<Self, ServerError> {
        let client = crate::connect(&server).await?;
        if is_forced {
            client
                .batch_execute("SET covey.force_distributed = on")
                .await?;
        }
        Ok(Self {
            client,
            corpus_types,
        })
    }
}

/// A value as a file has it.
fn show(value: Option<&str>, corpus_type: Option<&DefaultColumnType>) -> String {
    let number = |text: &str| text.parse::<f64>().unwrap_or(f64::from(text == "t"));
    match (value, corpus_type) {
        (None, _) => "NULL".into(),
        (Some(text), Some(DefaultColumnType::Integer)) => {
            text.parse().unwrap_or(number(text) as i64).to_string()
        }
        (Some(text), Some(DefaultColumnType::FloatingPoint)) => format!("{:.3}", number(text)),
        (Some(""), _) => "(empty)".into(),
        (Some(text), _) => text.into(),
    }
}

#[async_trait]
impl AsyncDB for Session {
    type Error = ServerError;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, ServerError> {
        let messages = self.client.simple_query(sql).await?;
        let corpus_types = self.corpus_types.lock();
        let mut column_count = None;
        let mut rows = Vec::new();
        let mut affected_count = 0;
        for message in messages {
            match message {
                SimpleQueryMessage::RowDescription(columns) => column_count = Some(columns.len()),
                SimpleQueryMessage::Row(row) => {
                    let shown = |column| show(row.get(column), corpus_types.get(column));
                    rows.push((0..row.len()).map(shown).collect());
                }
                SimpleQueryMessage::CommandComplete(count) => affected_count = count,
                _ => {}
            }
        }
        let Some(column_count) = column_count else {
            return Ok(DBOutput::StatementComplete(affected_count));
        };
        let types = vec![DefaultColumnType::Any; column_count];
        Ok(DBOutput::Rows { types, rows })
    }

    async fn shutdown(&mut self) {}

    fn error_sql_state(error: &ServerError) -> Option<String> {
        error.0.code().map(|state| state.code().to_owned())
    }
}
