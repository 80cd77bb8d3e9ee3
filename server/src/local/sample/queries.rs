//! TPC-H's 22 queries: the `tpchgen` crate's templates, with the specification's validation values.

/// For each query, its values with bars between them, and how many rows it asks for if not all.
const VALUES: [(&str, Option<u32>); 22] = [
    ("90", None),
    ("15|BRASS|EUROPE", Some(100)),
    ("BUILDING|1995-03-15", Some(10)),
    ("1993-07-01", None),
    ("ASIA|1994-01-01", None),
    ("1994-01-01|0.06|24", None),
    ("FRANCE|GERMANY", None),
    ("BRAZIL|AMERICA|ECONOMY ANODIZED STEEL", None),
    ("green", None),
    ("1993-10-01", Some(20)),
    ("GERMANY|0.0001 / :scale", None),
    ("MAIL|SHIP|1994-01-01", None),
    ("special|requests", None),
    ("1995-09-01", None),
    ("1996-01-01", None),
    ("Brand#45|MEDIUM POLISHED|49|14|23|45|19|3|36|9", None),
    ("Brand#23|MED BOX", None),
    ("300", Some(100)),
    ("Brand#12|Brand#23|Brand#34|1|10|20", None),
    ("forest|1994-01-01|CANADA", None),
    ("SAUDI ARABIA", Some(100)),
    ("13|31|23|29|30|18|17", None),
];

pub(crate) fn queries(scale_factor: f64) -> Vec<String> {
    let fill = |(number, (values, limit)): (i32, (&str, Option<u32>))| {
        let template = tpchgen::q_and_a::queries::query(number)
            .unwrap_or_default()
            .replace(" day (3)", " day")
            .replace(":s", "");
        let values: Vec<_> = values.split('|').collect();
        // From the last, so that `:1` does not match the start of `:10`.
        let filled = values
            .iter()
            .enumerate()
            .rfold(template, |sql, (place, value)| {
                sql.replace(&format!(":{}", place + 1), value)
            });
        let filled = filled.replace("0.0001 / :scale", &format!("{:.10}", 0.0001 / scale_factor));
        let query = match filled.trim().split(';').collect::<Vec<_>>()[..] {
            // The specification allows a WITH query in place of the one view.
            [view, query, _drop, _] => {
                format!(
                    "{}){query}",
                    view.replacen("create view", "with", 1)
                        .replacen(") as", ") as (", 1)
                )
            }
            ref statements => statements.concat(),
        };
        query
            + &limit
                .map(|rows| format!("\nlimit {rows}"))
                .unwrap_or_default()
    };
    (1..).zip(VALUES).map(fill).collect()
}
