//! What generated queries are made of. Each has one right answer, whatever the plan and the order
//! of rows.
//!
//! Of equal numerics that differ in scale, such as 1.0 and 1.00, a group, a set operation, `min` or
//! a tie may give either. So wherever one value stands for its equals, its scale follows from it:
//! in every relation `n` has two places and `m` no trailing zeros, and a `{num}` is trimmed.
//!
//! In a form, `{kind}` is a part of that kind, `#` a table, `@` a relation in scope, and `$x` and
//! `$y` the relations that the form brings in. `{kind+xy}` sees those as well, and `{kind=x}` sees
//! only that one. `@x` and `@y` are the last relations of those names.

mod calls;
mod queries;
mod values;

/// The forms that a part of this kind may take. Those that have no parts come first, the simplest
/// at the head.
pub(super) fn forms(kind: &str) -> &'static [&'static str] {
    match kind {
        "query" => queries::QUERY,
        "view" => queries::VIEW,
        // Only these two may stand on the large table.
        "source" => &["{from}", "{rows}"],
        "unique" => &["{rows}"],
        "from" => queries::FROM,
        "rows" => queries::ROWS,
        "sets" => queries::SETS,
        "int" => values::INT,
        "short" => values::SHORT,
        "num" => values::NUM,
        "fixed" => values::FIXED,
        "float" => values::FLOAT,
        "text" => values::TEXT,
        "bool" => values::BOOL,
        "dated" => values::DATED,
        "date" => values::DATE,
        "time" => values::TIME,
        "span" => values::SPAN,
        "array" => values::ARRAY,
        "json" => values::JSON,
        "fallible" => values::FALLIBLE,
        "aggregate" => calls::AGGREGATE,
        "projected" => calls::PROJECTED,
        "window" => calls::WINDOW,
        "running" => calls::RUNNING,
        "over" => calls::OVER,
        "frame" => calls::FRAME,
        "any" => &[
            "{int}", "{int}", "{num}", "{num}", "{float}", "{text}", "{bool}", "{date}", "{time}",
            "{span}", "{array}", "{json}",
        ],
        // Equal keys are written alike, so rows that are sorted by them can be compared as text.
        "key" => &[
            "@.i",
            "@.j",
            "@.b",
            "@.n",
            "@.m",
            "@.f",
            "@.s",
            "@.d",
            "@.z",
            "@.p",
            "@.a",
            "{int}",
            "trim_scale({num})",
            "{text}",
            "{bool}",
        ],
        "link" => &[
            "@.i = @.i",
            "@.id = @.id",
            "@.j = @.b",
            "@.s = @.v",
            "@.f = @.f",
            "@.n = @.i",
            "@.m = @.n",
            "@.d = @.t",
            "{bool}",
        ],
        // PostgreSQL's full join needs an equality of its two sides.
        "match" => &[
            "@x.i = @y.i",
            "@x.id = @y.id",
            "@x.j = @y.b",
            "@x.s = @y.v",
            "@x.f = @y.f",
            "@x.n = @y.i",
            "@x.m = @y.n",
            "@x.m = round(@y.m, 3)",
        ],
        "pair" => &[
            "true",
            "@x.id <> @y.id",
            "@x.j < @y.i",
            "(@x.p OR @y.p)",
            "@x.b {is} @y.j",
            "@x.d {is} @y.t",
        ],
        // These two suit the projections that tables are given.
        "grouped" => &[
            "@.i",
            "@.j",
            "@.s",
            "@.p",
            "@.f",
            "@.d",
            "@.m",
            "lower(@.s)",
            "@.i % 3",
            "extract(year FROM @.d)",
        ],
        "filter" => &[
            "true",
            "@.p",
            "@.i {compare} {small}",
            "{grouped} IS NULL",
            "@.s {compare} 'a'",
            "@.i % 3 = 1",
            "@.f >= 0",
            "@.m {compare} 1.50",
        ],
        "rolled" => &["@.j", "@.j", "@.i", "1", "@.i % 3"],
        "on_sets" => &[
            "true",
            "l IS NULL",
            "k IS NOT NULL",
            "k = 1 AND l = {small}",
            "k {is} l",
            "c > {small}",
        ],
        "random" => &[
            "random()",
            "gen_random_uuid()",
            "md5(gen_random_uuid()::text)",
        ],
        "ranking" => &["rank", "dense_rank", "percent_rank", "cume_dist"],
        "sorted" => &[
            "",
            "ORDER BY 1",
            "ORDER BY 1 {order}",
            "ORDER BY 2 {order}, 1 {order}",
        ],
        "compare" => &["=", "<>", "<", "<=", ">", ">="],
        "is" => &[
            "=",
            "<>",
            "<",
            ">=",
            "IS DISTINCT FROM",
            "IS NOT DISTINCT FROM",
        ],
        "join" => &["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"],
        "combine" => &[
            "UNION ALL",
            "UNION",
            "INTERSECT",
            "INTERSECT ALL",
            "EXCEPT",
            "EXCEPT ALL",
        ],
        "order" => &["ASC", "DESC", "NULLS FIRST", "DESC NULLS LAST"],
        "exclude" => &[
            "",
            "",
            "EXCLUDE CURRENT ROW",
            "EXCLUDE GROUP",
            "EXCLUDE TIES",
        ],
        "small" => &["1", "0", "2", "3", "7"],
        "places" => &["0", "1", "2", "4", "-1", "-20", "19", "40"],
        "bound" => &["1", "1", "2", "NULL"],
        "unit" => &[
            "'day'",
            "'year'",
            "'month'",
            "'week'",
            "'quarter'",
            "'hour'",
            "'minute'",
        ],
        other => unreachable!("no form has a part of kind {other}"),
    }
}
