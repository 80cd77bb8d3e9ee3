use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use async_trait::async_trait;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Normalizer, QueryExpect, Record, Runner};
use tokio_postgres::{Client, Config, SimpleQueryMessage};

/// SQLite's corpus hashes a result of more values than this, unless a file says otherwise.
const CORPUS_HASH_THRESHOLD: usize = 8;

#[derive(Clone)]
pub struct Target {
    /// A file's connections take these in turn.
    pub servers: Vec<Config>,
    /// Sends even tiny tables' rows through the distributed path.
    pub is_forced: bool,
}

#[derive(Default)]
pub struct Report {
    pub passed: usize,
    pub failures: Vec<String>,
}

/// The types that the record being run expects, if its file is from SQLite's corpus.
type CorpusTypes = Arc<Mutex<Vec<DefaultColumnType>>>;

/// Files named `*.test` follow the conventions of SQLite's corpus: a value is shown as the type that its
/// record names. In any other, values are compared as the server wrote them.
pub async fn run_file(target: &Target, path: &Path) -> Result<Report> {
    let is_corpus = path
        .extension()
        .is_some_and(|extension| extension == "test");
    let (types, mut opened) = (CorpusTypes::default(), 0);
    let mut runner = Runner::new(|| {
        opened += 1;
        Session::open(
            target.servers[(opened - 1) % target.servers.len()].clone(),
            target.is_forced,
            types.clone(),
        )
    });
    runner.add_label("postgresql");
    runner.with_validator(same_values);
    runner.with_hash_threshold(if is_corpus { CORPUS_HASH_THRESHOLD } else { 0 });

    // The corpus has remarks after its conditions, which the parser would refuse.
    let text = std::fs::read_to_string(path)?;
    let is_condition = |line: &str| line.starts_with("onlyif ") || line.starts_with("skipif ");
    let lines: Vec<_> = text
        .lines()
        .map(|line| {
            line.split('#')
                .next()
                .filter(|_| is_condition(line))
                .unwrap_or(line)
        })
        .collect();
    let (mut report, mut is_skipped) = (Report::default(), false);
    for record in sqllogictest::parse_with_name(&lines.join("\n"), path.display().to_string())? {
        match &record {
            Record::Condition(sqllogictest::Condition::OnlyIf { label }) => {
                is_skipped |= label != "postgresql"
            }
            Record::Condition(sqllogictest::Condition::SkipIf { label }) => {
                is_skipped |= label == "postgresql"
            }
            Record::Halt { .. } if !std::mem::take(&mut is_skipped) => break,
            Record::System { .. } | Record::Include { .. } => {
                anyhow::bail!(
                    "{}: `system` and `include` are not supported",
                    path.display()
                )
            }
            Record::Query {
                expected:
                    QueryExpect::Results {
                        types: expected, ..
                    },
                ..
            } if is_corpus => {
                *types
                    .lock()
                    .unwrap_or_else(|poisoned| poisoned.into_inner()) = expected.clone();
            }
            _ => {}
        }
        let is_test = matches!(record, Record::Query { .. } | Record::Statement { .. });
        if is_test && std::mem::take(&mut is_skipped) {
            continue;
        }
        match runner.run_async(record).await {
            Ok(_) => report.passed += usize::from(is_test),
            Err(failure) => report.failures.push(failure.to_string()),
        }
    }
    Ok(report)
}

/// Expected values may stand a row to a line, or one to a line.
fn same_values(normalize: Normalizer, actual: &[Vec<String>], expected: &[String]) -> bool {
    let one_to_a_line = actual
        .iter()
        .flatten()
        .map(normalize)
        .eq(expected.iter().map(normalize));
    one_to_a_line || sqllogictest::default_validator(normalize, actual, expected)
}

#[derive(Debug, thiserror::Error)]
#[error("{}", .0.as_db_error().map_or_else(|| .0.to_string(), |error| error.message().to_owned()))]
struct ServerError(#[from] tokio_postgres::Error);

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
        let corpus_types = self
            .corpus_types
            .lock()
            .unwrap_or_else(|poisoned| poisoned.into_inner());
        let (mut column_count, mut rows, mut affected) = (None, Vec::new(), 0);
        for message in messages {
            match message {
                SimpleQueryMessage::RowDescription(columns) => column_count = Some(columns.len()),
                SimpleQueryMessage::Row(row) => rows.push(
                    (0..row.len())
                        .map(|place| show(row.get(place), corpus_types.get(place)))
                        .collect(),
                ),
                SimpleQueryMessage::CommandComplete(count) => affected = count,
                _ => {}
            }
        }
        Ok(
            column_count.map_or(DBOutput::StatementComplete(affected), |count| {
                DBOutput::Rows {
                    types: vec![DefaultColumnType::Any; count],
                    rows,
                }
            }),
        )
    }

    async fn shutdown(&mut self) {}

    fn error_sql_state(error: &ServerError) -> Option<String> {
        error.0.code().map(|state| state.code().to_owned())
    }
}
