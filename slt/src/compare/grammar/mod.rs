//! What generated queries are made of. Each has one right answer, whatever the plan and the order of rows.
//!
//! In a form, `{kind}` is a part of that kind, `#` a table, `@` a relation in scope, and `$x` and `$y` the relations
//! that the form brings in. `{kind+xy}` sees those as well, and `{kind=x}` sees only that one.

/// The forms of a kind that have no parts come first, the simplest at the head.
pub(super) fn forms(kind: &str) -> &'static [&'static str] {
    match kind {
        "query" => QUERY,
        "from" => FROM,
        "int" => INT,
        "num" => NUM,
        "float" => FLOAT,
        "text" => TEXT,
        "bool" => BOOL,
        "date" => DATE,
        "time" => TIME,
        "span" => SPAN,
        "array" => ARRAY,
        "json" => JSON,
        "aggregate" => AGGREGATE,
        "window" => WINDOW,
        "frame" => FRAME,
        "any" => &[
            "{int}", "{int}", "{num}", "{float}", "{text}", "{bool}", "{date}", "{time}", "{span}", "{array}", "{json}",
        ],
        "key" => &["@.i", "@.j", "@.b", "@.n", "@.f", "@.s", "@.d", "@.z", "@.p", "@.a", "{int}", "{text}", "{bool}"],
        "link" => {
            &["@.i = @.i", "@.id = @.id", "@.j = @.b", "@.s = @.v", "@.f = @.f", "@.n = @.i", "@.d = @.t", "{bool}"]
        }
        // These three suit the projections that tables are given.
        "grouped" => &["@.i", "@.j", "@.s", "@.p", "@.f", "@.d", "lower(@.s)", "@.i % 3", "extract(year FROM @.d)"],
        "sifted" => &[
            "true",
            "@.p",
            "@.i {compare} {small}",
            "{grouped} IS NULL",
            "@.s {compare} 'a'",
            "@.i % 3 = 1",
            "@.f >= 0",
        ],
        "kept" => &[
            "count(*)",
            "sum(@.n)",
            "avg(@.n)",
            "avg(@.j)",
            "sum(@.b)",
            "count(@.v)",
            "min(@.f)",
            "max(@.f)",
            "max(@.v)",
            "min(@.t)",
            "sum(@.n * @.j)",
            "count(DISTINCT {grouped})",
            "max(@.i)",
            "count(*) FILTER (WHERE {sifted})",
            "avg(@.j) FILTER (WHERE {sifted})",
            "sum(CASE WHEN {sifted} THEN @.n ELSE 0 END)",
            "sum(CASE WHEN {sifted} THEN @.b WHEN {sifted} THEN 0 END)",
            "sum(CASE WHEN {sifted} THEN 1 ELSE {small} END)",
        ],
        "compare" => &["=", "<>", "<", "<=", ">", ">="],
        "is" => &["=", "<>", "<", ">=", "IS DISTINCT FROM", "IS NOT DISTINCT FROM"],
        "join" => &["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"],
        "combine" => &["UNION ALL", "UNION", "INTERSECT", "INTERSECT ALL", "EXCEPT", "EXCEPT ALL"],
        "order" => &["ASC", "DESC", "NULLS FIRST", "DESC NULLS LAST"],
        "exclude" => &["", "", "EXCLUDE CURRENT ROW", "EXCLUDE GROUP", "EXCLUDE TIES"],
        "small" => &["1", "0", "2", "3", "7"],
        "unit" => &["'day'", "'year'", "'month'", "'week'", "'quarter'", "'hour'", "'minute'"],
        other => unreachable!("no form has a part of kind {other}"),
    }
}

const QUERY: &[&str] = &[
    "SELECT * FROM #",
    "SELECT {any=x}, {any=x} FROM {from} $x WHERE {bool=x}",
    "SELECT $x.id, {any=x}, {any=x}, {any=x} FROM # $x",
    "SELECT DISTINCT {key=x}, {any=x} FROM {from} $x",
    "SELECT {any=xy}, $x.id, $y.id FROM {from} $x {join} {from} $y ON {link=xy} AND {bool=xy} WHERE {bool=xy}",
    "SELECT $x.id, $y.id FROM {from} $x {join} {from} $y ON $x.i = $y.j AND {bool=xy}",
    "SELECT i, $x.id, $y.id FROM {from} $x {join} {from} $y USING (i) WHERE {bool=xy}",
    "SELECT $x.id, $y.id, w.id FROM # $x {join} # $y ON $x.i = $y.i {join} # w ON w.j = $y.j WHERE {bool=xy}",
    "SELECT {aggregate=x}, {aggregate=x} FROM {from} $x WHERE {bool=x}",
    "SELECT {key=x}, {aggregate=x}, {aggregate=x} FROM {from} $x GROUP BY 1",
    "SELECT {key=xy}, {aggregate=xy} FROM {from} $x, {from} $y WHERE {link=xy} GROUP BY 1 HAVING count(*) {compare} {small}",
    "SELECT i, p, grouping(i, p), {aggregate=x} FROM {from} $x WHERE {bool=x} GROUP BY CUBE (i, p)",
    "SELECT s, j, {aggregate=x} FROM {from} $x GROUP BY GROUPING SETS (ROLLUP (s, j), (j), ())",
    "SELECT id, {window=x}, {window=x} FROM # $x WHERE {bool=x}",
    "SELECT {int=x}, {text=x} FROM {from} $x {combine} SELECT {num=y}, {text=y} FROM {from} $y",
    "SELECT {key=x}, {key=x} FROM {from} $x ORDER BY 1 {order}, 2 {order} LIMIT {small} OFFSET {small}",
    "SELECT id, {key=x} FROM {from} $x ORDER BY 2 {order} FETCH FIRST 3 ROWS WITH TIES",
    "SELECT DISTINCT ON (1) {key=x}, id FROM {from} $x ORDER BY 1, 2 {order}",
    "SELECT $x.id, l.* FROM {from} $x LEFT JOIN LATERAL (SELECT {any=xy} FROM # $y WHERE {bool=xy} ORDER BY $y.id LIMIT {small}) l ON true",
    "SELECT $x.id, l.* FROM {from} $x, LATERAL (SELECT {aggregate=y} FROM # $y WHERE {link=xy} GROUP BY $y.p) l",
    "SELECT $x.id, u.* FROM {from} $x, unnest({array=x}) WITH ORDINALITY u",
    "SELECT {grouped=x}, {kept=x}, {kept=x} FROM # $x WHERE {sifted=x} GROUP BY 1",
    "SELECT {kept=x}, {kept=x} FROM # $x WHERE {sifted=x} AND {sifted=x}",
    "SELECT {grouped=xy}, {kept=x}, {kept=xy} FROM # $x {join} # $y ON $x.i = $y.i WHERE {sifted=xy} GROUP BY 1",
    "SELECT {grouped=x}, {grouped=y}, {kept=y}, {kept=y} FROM # $x {join} # $y ON {link=xy} GROUP BY 1, 2",
    "SELECT {kept=x}, {kept=x} FROM # $x {join} # $y ON $x.i = $y.j {join} # w ON w.s = $y.s WHERE {sifted=xy}",
    "SELECT s, f, {kept=x}, {kept=x} FROM # $x WHERE {sifted=x} GROUP BY ROLLUP (s, f)",
    "SELECT {key=x}, id FROM # $x WHERE {sifted=x} ORDER BY 1 {order}, 2 LIMIT {small}",
    "SELECT $x.id, $x.n FROM # $x WHERE {sifted=x} AND NOT EXISTS (SELECT FROM # $y WHERE $y.i = $x.i AND {sifted=y})",
    "SELECT * FROM (SELECT id, s, row_number() OVER (PARTITION BY {grouped=x} ORDER BY n DESC, id) r FROM # $x WHERE {sifted=x}) w WHERE r <= {small}",
    "SELECT {grouped=x} FROM # $x WHERE {sifted=x} ORDER BY 1 {order} LIMIT {small}",
    "WITH w AS (SELECT * FROM {from} $x WHERE {bool=x}) SELECT $x.id, {any=xy} FROM w $x JOIN w $y ON {link=xy}",
    "WITH RECURSIVE r (k) AS (SELECT {small} UNION SELECT ({int=x} % 9)::int FROM r JOIN # $x ON $x.id = r.k) SELECT * FROM r",
];

const FROM: &[&str] = &[
    "#",
    "#",
    "#",
    "(SELECT * FROM # $x WHERE {bool=x})",
    "(SELECT * FROM # UNION ALL SELECT * FROM # $x WHERE {bool=x})",
    "(SELECT * FROM # $x ORDER BY {key=x} {order}, id LIMIT 7)",
    "(SELECT $y.* FROM # $x {join} # $y ON $x.i = $y.i)",
    "(SELECT id, {int=x} AS i, j, b, {num=x} AS n, f, {text=x} AS s, v, d, t, z, {bool=x} AS p, a, o FROM # $x)",
];

#[rustfmt::skip]
const INT: &[&str] = &[
    "1", "0", "-2", "7", "NULL::int", "@.i", "@.i", "@.j", "@.b", "@.id",
    "({int} + {int})", "({int} - {int})", "({int} * {small})", "({int} / nullif({int}, 0))", "({int} % 3)",
    "(- {int})", "abs({int})", "({int} & {int})", "coalesce({int}, {int})", "nullif({int}, {int})",
    "greatest({int}, {int})", "least({int}, {int})", "CASE WHEN {bool} THEN {int} ELSE {int} END",
    "CASE {int} WHEN {int} THEN {int} END", "length({text})", "strpos({text}, {text})", "({num})::bigint",
    "({bool})::int", "({date} - {date})", "cardinality({array})", "({array})[{small}]", "array_position({array}, {small})",
    "(SELECT count(*) FROM {from} $x WHERE {bool+x})",
    "(SELECT max({int=x} + $x.j) FROM # $x WHERE {link+x})",
    "(SELECT {int+x} FROM # $x WHERE {bool+x} ORDER BY $x.id LIMIT 1)",
];

#[rustfmt::skip]
const NUM: &[&str] = &[
    "1.5", "0.0", "-2.25", "NULL::numeric", "@.n", "@.n",
    "({num} + {num})", "({num} - {int})", "({num} * {num})", "round({num} / nullif({num}, 0), 4)", "({num} % 2)",
    "round({num}, {small})", "trunc({num})", "ceil({num})", "abs({num})", "sign({num})", "({int})::numeric",
    "({num})::numeric(14, 1)", "coalesce({num}, {int})", "CASE WHEN {bool} THEN {num} ELSE {int} END",
    "extract(year FROM {date})", "extract(dow FROM {time})", "extract(epoch FROM {span})",
    "(SELECT sum($x.n) FROM # $x WHERE {link+x})",
];

#[rustfmt::skip]
const FLOAT: &[&str] = &[
    "0.5::float8", "'NaN'::float8", "'-0'::float8", "@.f", "@.f",
    "({float} + {float})", "({float} * {small})", "(- {float})", "abs({float})", "round({float})", "floor({float})",
    "({int} % 100)::float8", "greatest({float}, {float})", "nullif({float}, {float})", "coalesce({float}, {float})",
    "date_part({unit}, {time})",
];

#[rustfmt::skip]
const TEXT: &[&str] = &[
    "'a'::text", "''::text", "'é b'::text", "NULL::text", "@.s", "@.s", "@.v",
    "({text} || {text})", "({text} || {int})", "lower({text})", "substr({text}, {small}, {small})",
    "left({text}, {small} - 2)", "trim({text})", "replace({text}, {text}, {text})", "reverse({text})",
    "lpad({text}, {small}, {text})", "split_part({text}, ' ', 1)", "concat({text}, {int}, {bool})", "md5({text})",
    "concat_ws('-', {text}, {date})", "regexp_replace({text}, '[ab]+', 'x', 'g')", "({int})::text", "({time})::text",
    "({span})::text", "({array})::text", "({json})::text", "({text})::varchar(2)", "({text})::char(3)::text",
    "coalesce({text}, {text})", "CASE WHEN {bool} THEN {text} END", "to_char({time}, 'YYYY-MM-DD HH12 Dy IW')",
    "({json} ->> 'k')", "jsonb_typeof({json})", "array_to_string({array}, ',', '*')", "quote_nullable({text})",
];

#[rustfmt::skip]
const BOOL: &[&str] = &[
    "true", "false", "NULL::bool", "@.p", "(@.i > 1)", "(@.s = 'a')", "(@.f >= 1)", "(@.d < '2000-01-01')",
    "({int} {is} {int})", "({int} {is} {int})", "({num} {is} {num})", "({int} {is} {num})", "({float} {is} {float})",
    "({text} {is} {text})", "({date} {is} {time})", "({span} {is} {span})", "({array} {is} {array})", "({json} {is} {json})",
    "({bool} AND {bool})", "({bool} OR {bool})", "({bool} OR {bool})", "(NOT {bool})", "({bool} IS NOT TRUE)",
    "({any} IS NULL)", "({any} IS NOT NULL)", "({int} BETWEEN {int} AND {int})", "({int} IN (1, 2, {int}))",
    "({int} NOT IN (0, 3, {int}))", "({text} LIKE '%a_%')", "({text} ILIKE {text})", "({text} ~ '^a|b$')",
    "(({int}, {text}) {is} ({int}, {text}))", "({int} {compare} ANY ({array}))", "({array} && {array})", "({json} @> {json})",
    "EXISTS (SELECT FROM {from} $x WHERE {link+x} AND {bool+x})",
    "(NOT EXISTS (SELECT FROM # $x WHERE {link+x}))",
    "EXISTS (SELECT FROM # $x {join} # $y ON $x.i = $y.i WHERE {bool+xy} GROUP BY $x.p HAVING count(*) > {small})",
    "({int} IN (SELECT {int+x} FROM {from} $x WHERE {bool+x}))",
    "({int} NOT IN (SELECT {int+x} FROM # $x WHERE {bool+x}))",
    "(({int}, {text}) NOT IN (SELECT $x.i, $x.s FROM # $x WHERE {bool+x}))",
    "({num} {compare} ALL (SELECT {num+x} FROM # $x WHERE {bool+x}))",
    "({int} {compare} ANY (SELECT $x.i FROM # $x WHERE {link+x} {combine} SELECT {int}))",
];

#[rustfmt::skip]
const DATE: &[&str] = &[
    "DATE '2020-02-29'", "@.d", "@.d",
    "({date} + {small})", "({time})::date", "coalesce({date}, {date})", "least({date}, {date})",
];

#[rustfmt::skip]
const TIME: &[&str] = &[
    "TIMESTAMP '2021-03-14 02:30'", "@.t", "@.t", "@.z",
    "({time} + {span})", "({date} - {span})", "date_trunc({unit}, {time})", "({time} AT TIME ZONE 'Europe/Oslo')",
    "({time})::timestamptz(0)", "greatest({time}, {date})",
];

#[rustfmt::skip]
const SPAN: &[&str] = &[
    "INTERVAL '1 day'", "INTERVAL '1 mon -3 hours'", "INTERVAL '90.5 seconds'",
    "({time} - {time})", "({span} + {span})", "({span} * {small})", "({span} / 7)", "(- {span})", "age({time}, {time})",
    "justify_interval({span})",
];

#[rustfmt::skip]
const ARRAY: &[&str] = &[
    "ARRAY[1, 2]", "@.a", "@.a",
    "ARRAY[{small}, ({int} % 5)::int]", "({array} || {array})", "array_append({array}, {small})",
    "array_remove({array}, {small})", "({array})[{small}:{small}]",
    "ARRAY(SELECT $x.j::int FROM # $x WHERE {link+x} ORDER BY $x.id)",
];

#[rustfmt::skip]
const JSON: &[&str] = &[
    "'1'::jsonb", "@.o", "@.o",
    "({json} -> 'k')", "({json} || {json})", "to_jsonb({array})", "jsonb_build_object('k', {int}, 'w', {text})",
];

#[rustfmt::skip]
const AGGREGATE: &[&str] = &[
    "count(*)",
    "count({any})", "count(DISTINCT {key})", "sum({int})", "sum(DISTINCT {int})", "sum({num})", "sum({float})",
    "avg({int})", "avg({num})", "min({int})", "max({text})", "min({float})", "max({float})", "max({time})", "min({array})",
    "sum({span})", "bool_and({bool})", "bool_or({bool})", "bit_or({int})", "sum({int}) FILTER (WHERE {bool})",
    "round(var_samp(@.j), 4)", "array_agg(DISTINCT {text})", "array_agg(DISTINCT {int})",
    "percentile_disc(0.5) WITHIN GROUP (ORDER BY {int} {order})", "percentile_cont(0.25) WITHIN GROUP (ORDER BY @.j)",
    "mode() WITHIN GROUP (ORDER BY {text})",
];

const WINDOW: &[&str] = &[
    "count(*) OVER ()",
    "row_number() OVER (PARTITION BY {key} ORDER BY {key} {order}, id)",
    "rank() OVER (ORDER BY {key} {order})",
    "dense_rank() OVER (PARTITION BY {key} ORDER BY {key} {order})",
    "cume_dist() OVER (ORDER BY {key} {order})",
    "ntile(3) OVER (ORDER BY id)",
    "lag({any}, {small}) OVER (PARTITION BY {key} ORDER BY id)",
    "lead({int}, {small}, {int}) OVER (ORDER BY id {order})",
    "first_value({any}) OVER (ORDER BY id {frame} {exclude})",
    "nth_value({int}, 2) OVER (PARTITION BY p ORDER BY id {frame} {exclude})",
    "sum({int}) OVER (PARTITION BY {key} ORDER BY id {order} {frame} {exclude})",
    "max({text}) OVER (ORDER BY id {frame})",
    "avg({num}) OVER (PARTITION BY {key} ORDER BY {key})",
    "array_agg({int}) OVER (ORDER BY id {frame})",
    "count({any}) OVER (ORDER BY j {order} RANGE BETWEEN {small} PRECEDING AND {small} FOLLOWING {exclude})",
    "sum(j) FILTER (WHERE {bool}) OVER (ORDER BY {key} {order} GROUPS {small} PRECEDING {exclude})",
    "count(*) OVER (ORDER BY t RANGE '1 year' PRECEDING)",
];

const FRAME: &[&str] = &[
    "ROWS UNBOUNDED PRECEDING",
    "ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING",
    "ROWS BETWEEN {small} PRECEDING AND {small} FOLLOWING",
    "ROWS BETWEEN {small} FOLLOWING AND {small} FOLLOWING",
    "RANGE BETWEEN {small} PRECEDING AND {small} PRECEDING",
    "GROUPS BETWEEN {small} PRECEDING AND CURRENT ROW",
];
