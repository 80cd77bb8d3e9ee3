//! What SQL cannot show of the parser: that it never panics, and that its time is linear.

use super::*;
use crate::ast::Kind;
use crate::error::SqlState;
use crate::explain_options::ExplainFormat;
use crate::lexer::tokenize;

/// Statements that reach most rules, with an empty line after each.
const STATEMENTS: &str = include_str!("statements.sql");

fn statements() -> impl Iterator<Item = &'static str> {
    STATEMENTS.split("\n\n")
}

/// Gives the error with which the only statement of a text fails, at once or in its turn.
fn failure(sql: &str) -> Option<Error> {
    match parse(sql) {
        Ok(statements) => match &*statements[0].kind {
            Kind::Refused(error) => Some(error.clone()),
            _ => None,
        },
        Err(error) => Some(error),
    }
}

/// The xorshift generator, which is enough to choose where to do damage.
struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0 % bound as u64) as usize
    }
}

fn damaged(sql: &str, random: &mut Random) -> String {
    let tokens = tokenize(sql).unwrap();
    let mut pieces: Vec<_> = tokens
        .iter()
        .map(|token| &sql[token.span.range()])
        .collect();
    let index = random.below(pieces.len());
    let other = random.below(pieces.len());
    match random.below(5) {
        0 => pieces[index] = "",
        1 => pieces.swap(index, other),
        2 => pieces.insert(index, pieces[other]),
        3 => pieces.truncate(index),
        _ => {
            let mut bytes = sql.as_bytes().to_vec();
            let start = random.below(bytes.len());
            bytes.drain(start..bytes.len().min(start + 1 + random.below(8)));
            return String::from_utf8_lossy(&bytes).into();
        }
    }
    pieces.join(" ")
}

#[test]
fn every_sample_statement_follows_the_grammar() {
    for sql in statements() {
        let error = failure(sql).filter(|error| error.state != SqlState::FEATURE_NOT_SUPPORTED);
        assert!(error.is_none(), "{sql}: {error:?}");
    }
}

#[test]
fn a_damaged_statement_never_panics() {
    let mut random = Random(0x5eed);
    let mut error_count = 0;
    for sql in statements() {
        for _ in 0..150 {
            let text = damaged(sql, &mut random);
            without_secrets(&text);
            let Err(error) = parse(&text) else { continue };
            assert_ne!(error.state, SqlState::INTERNAL_ERROR, "{text}");
            assert!(error.position <= Some(text.chars().count() + 1), "{text}");
            error_count += 1;
        }
    }
    assert!(error_count > 100 * statements().count());
}

fn token_reads(sql: &str) -> usize {
    let mut parser = Parser::new(sql).unwrap();
    if let Err(error) = parser.statements() {
        assert_eq!(error.state, SqlState::SYNTAX_ERROR, "{sql}");
    }
    parser.token_reads.get()
}

#[test]
fn ten_times_the_text_takes_about_ten_times_the_work() {
    // Each shape is a start, a part that is repeated, a middle, and another repeated part.
    let shapes = [
        ["SELECT ", "(", "1", ")"],
        ["SELECT ", "(", "1 +", ")"],
        ["SELECT ", "(", "SELECT 1", " + 1)"],
        ["SELECT ", "(", "1, 2", ", 3)"],
        ["", "(", "SELECT 1", ") UNION SELECT 2"],
        ["SELECT * FROM ", "(", "t", " JOIN u ON true)"],
        ["SELECT * FROM ", "(SELECT * FROM ", "t", ") s"],
        ["SELECT * FROM t", " JOIN u", "", " ON true"],
        ["SELECT ", "floor(", "1 +", ")"],
        ["SELECT ", "substring(", "s", " FROM 1)"],
        ["SELECT ", "CASE WHEN ", "a", " THEN 1 END"],
        ["SELECT ", "a IN (", "1", ")"],
        ["SELECT ", "(", "a", " BETWEEN SYMMETRIC b AND c)"],
        ["SELECT ", "ARRAY[", "1", "]"],
        ["SELECT ", "a = 1 OR ", "b", " AND c"],
        ["SELECT * FROM a", ".b", "", ".c"],
        ["VALUES ", "(1, 'a'), ", "(2, 'b')", ""],
        ["", "SELECT 1; ", "", ""],
    ];
    for [start, left, middle, right] in shapes {
        let sql = |count| {
            format!(
                "{start}{}{middle}{}",
                left.repeat(count),
                right.repeat(count)
            )
        };
        let small = token_reads(&sql(19));
        let large = token_reads(&sql(190));
        assert!(large <= 11 * small, "{small} and {large} for {}", sql(2));
    }
}

#[test]
fn a_tree_is_flat_or_is_refused_as_too_deep() {
    let chain = |link: &str| format!("SELECT 1{}", link.repeat(9000));
    for link in [" OR a", " AND a", " UNION ALL SELECT 1", ", 1"] {
        assert!(failure(&chain(link)).is_none(), "{link}");
    }
    let nested = |opening: &str| format!("SELECT {}1", opening.repeat(9000));
    let within_parentheses = format!(
        "SELECT {}1{}",
        "(".repeat(90),
        (" + 1".repeat(90) + ")").repeat(90)
    );
    for sql in [
        chain(" + 1"),
        chain("::int"),
        chain(" IS NULL"),
        chain(" EXCEPT SELECT 1"),
        chain(" UNION SELECT 1 UNION ALL SELECT 1"),
        format!("SELECT $1{}", ".a".repeat(9000)),
        format!("SELECT * FROM t{}", " JOIN t".repeat(9000)),
        "CREATE PROCEDURE p() BEGIN ATOMIC ".repeat(9000),
        nested("NOT "),
        nested("- "),
        nested("CASE "),
        nested("("),
        within_parentheses,
    ] {
        let error = failure(&sql).unwrap();
        assert_eq!(error.state, SqlState::STATEMENT_TOO_COMPLEX, "{sql:.60}");
    }
}

#[test]
fn what_is_not_built_is_named_in_full() {
    for (sql, feature) in [
        (
            "CREATE TRIGGER g AFTER INSERT ON t EXECUTE FUNCTION f()",
            "CREATE TRIGGER",
        ),
        (
            "ALTER TABLE t SET TABLESPACE s",
            "ALTER TABLE ... SET TABLESPACE",
        ),
        ("DROP TEXT SEARCH PARSER p", "DROP TEXT SEARCH PARSER"),
        (
            "CREATE FUNCTION f() RETURN xmlpi(NAME a)",
            "CREATE FUNCTION",
        ),
        (
            "EXPLAIN CREATE MATERIALIZED VIEW v AS SELECT",
            "CREATE MATERIALIZED VIEW",
        ),
        ("WITH d AS (DELETE FROM t) SELECT", "DELETE within WITH"),
    ] {
        let message = failure(sql).unwrap().message.clone();
        assert_eq!(message, format!("{feature} is not supported"));
    }
}

#[test]
fn a_refusal_waits_for_its_turn_and_yields_to_a_syntax_error() {
    let statements = parse("SELECT 1; LISTEN a; SELECT 'é'").unwrap();
    assert!(matches!(*statements[1].kind, Kind::Refused(_)));
    assert!(matches!(*statements[2].kind, Kind::Query(..)));
    assert_eq!(statements[2].text(), "SELECT 'é'");

    let error = parse("SELECT 'é';\nALTER TABLE t SET LOGGED, ADD COLUMN Order int").unwrap_err();
    assert_eq!(error.message, "syntax error at or near \"Order\"");
    assert_eq!(error.position, Some(50));
}

#[test]
fn the_options_of_explain_have_postgresqls_defaults() {
    let statements = parse("EXPLAIN (ANALYSE, COSTS off, FORMAT json, SUMMARY 0) TABLE t").unwrap();
    let Kind::Explain { options, .. } = *statements[0].kind else {
        panic!("{statements:?}")
    };
    assert!(options.analyze && options.timing && !options.costs && !options.summary);
    assert_eq!(options.format, ExplainFormat::Json);
}
