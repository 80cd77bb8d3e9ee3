//! TPC-H's 22 queries: the `tpchgen` crate's templates, with the specification's validation values.

/// Query 11's fraction, which depends on the scale factor.
const FRACTION: &str = "0.0001 / :scale";

/// What fills one query's template.
struct Substitution {
    /// The values of the parameters, with bars between them.
    values: &'static str,
    /// How many rows the query asks for, if not all.
    row_limit: Option<u32>,
}

const fn all_rows(values: &'static str) -> Substitution {
    Substitution {
        values,
        row_limit: None,
    }
}

const fn first_rows(row_limit: u32, values: &'static str) -> Substitution {
    Substitution {
        values,
        row_limit: Some(row_limit),
    }
}

const SUBSTITUTIONS: [Substitution; 22] = [
    all_rows("90"),
    first_rows(100, "15|BRASS|EUROPE"),
    first_rows(10, "BUILDING|1995-03-15"),
    all_rows("1993-07-01"),
    all_rows("ASIA|1994-01-01"),
    all_rows("1994-01-01|0.06|24"),
    all_rows("FRANCE|GERMANY"),
    all_rows("BRAZIL|AMERICA|ECONOMY ANODIZED STEEL"),
    all_rows("green"),
    first_rows(20, "1993-10-01"),
    all_rows("GERMANY|0.0001 / :scale"),
    all_rows("MAIL|SHIP|1994-01-01"),
    all_rows("special|requests"),
    all_rows("1995-09-01"),
    all_rows("1996-01-01"),
    all_rows("Brand#45|MEDIUM POLISHED|49|14|23|45|19|3|36|9"),
    all_rows("Brand#23|MED BOX"),
    first_rows(100, "300"),
    all_rows("Brand#12|Brand#23|Brand#34|1|10|20"),
    all_rows("forest|1994-01-01|CANADA"),
    first_rows(100, "SAUDI ARABIA"),
    all_rows("13|31|23|29|30|18|17"),
];

pub(crate) fn queries(scale_factor: f64) -> Vec<String> {
    (1..)
        .zip(&SUBSTITUTIONS)
        .map(|(number, substitution)| query(number, substitution, scale_factor))
        .collect()
}

fn query(number: i32, substitution: &Substitution, scale_factor: f64) -> String {
    let template = tpchgen::q_and_a::queries::query(number).unwrap_or_default();
    let mut sql = template.replace(" day (3)", " day").replace(":s", "");
    let values: Vec<_> = substitution.values.split('|').collect();
    // The last parameter goes first, so that `:1` does not match the start of `:10`.
    for (index, value) in values.iter().enumerate().rev() {
        sql = sql.replace(&format!(":{}", index + 1), value);
    }
    sql = sql.replace(FRACTION, &format!("{:.10}", 0.0001 / scale_factor));
    sql = as_one_statement(&sql);
    if let Some(row_limit) = substitution.row_limit {
        sql += &format!("\nlimit {row_limit}");
    }
    sql
}

/// Drops the semicolon. The specification allows a WITH query in place of the one view.
fn as_one_statement(sql: &str) -> String {
    let statements: Vec<_> = sql.trim().split(';').collect();
    let [create_view, select, _drop_view, _] = statements[..] else {
        return statements.concat();
    };
    let with = create_view
        .replacen("create view", "with", 1)
        .replacen(") as", ") as (", 1);
    format!("{with}){select}")
}
