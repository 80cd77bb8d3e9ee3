//! Expressions of each type. None fails for any row, since a plan may or may not work one out for a row that it drops.

#[rustfmt::skip]
pub(super) const INT: &[&str] = &[
    "1", "0", "-2", "7", "NULL::int", "@.i", "@.i", "@.j", "@.b", "@.id",
    "({short} + {short})", "({short} - {short})", "({short} * {small})", "({short} / nullif({int}, 0))", "({int} % 3)",
    "(@.i::bigint - @.j)", "(- {short})", "abs({short})", "({int} & {int})", "coalesce({int}, {int})", "nullif({int}, {int})",
    "greatest({int}, {int})", "least({int}, {int})", "CASE WHEN {bool} THEN {int} ELSE {int} END",
    "CASE {int} WHEN {int} THEN {int} END", "length({text})", "strpos({text}, {text})", "({num} % 100000)::bigint",
    "({bool})::int", "({date} - {date})", "cardinality({array})", "({array})[{small}]", "array_position({array}, {small})",
    "(SELECT count(*) FROM {from} $x WHERE {bool+x})",
    "(SELECT max({short=x} + $x.j) FROM # $x WHERE {link+x})",
    "(SELECT {int+x} FROM # $x WHERE {bool+x} ORDER BY $x.id LIMIT 1)",
];

#[rustfmt::skip]
pub(super) const NUM: &[&str] = &[
    "1.5", "0.0", "-2.25", "NULL::numeric", "@.n", "@.n",
    "({num} + {num})", "({num} - {int})", "({money} * {money})", "round({money} / nullif({money}, 0), 4)", "({num} % 2)",
    "round({num}, {small})", "trunc({num})", "ceil({num})", "abs({num})", "sign({num})", "({int})::numeric",
    "({money})::numeric(14, 1)", "coalesce({num}, {int})", "CASE WHEN {bool} THEN {num} ELSE {int} END",
    "extract(year FROM {date})", "extract(dow FROM {time})", "extract(epoch FROM {span})",
    "(SELECT sum($x.n) FROM # $x WHERE {link+x})",
];

#[rustfmt::skip]
pub(super) const FLOAT: &[&str] = &[
    "0.5::float8", "'NaN'::float8", "'-0'::float8", "@.f", "@.f",
    "({float} + {float})", "({float} * {small})", "(- {float})", "abs({float})", "round({float})", "floor({float})",
    "({int} % 100)::float8", "greatest({float}, {float})", "nullif({float}, {float})", "coalesce({float}, {float})",
    "date_part({unit}, {time})",
];

#[rustfmt::skip]
pub(super) const TEXT: &[&str] = &[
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
pub(super) const BOOL: &[&str] = &[
    "true", "false", "NULL::bool", "@.p", "(@.i > 1)", "(@.s = 'a')", "(@.f >= 1)", "(@.d < '2000-01-01')",
    "(@.i {compare} {bound} AND {bound} {compare} @.i)", "{dated}",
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
pub(super) const DATE: &[&str] = &[
    "DATE '2020-02-29'", "DATE '01/02/2000'", "@.d", "@.d",
    "({date} + {small})", "({time})::date", "coalesce({date}, {date})", "least({date}, {date})",
];

#[rustfmt::skip]
pub(super) const TIME: &[&str] = &[
    "TIMESTAMP '2021-03-14 02:30'", "TIMESTAMPTZ '03/02/2020 04:00'", "@.t", "@.t", "@.z",
    "({time} + {span})", "({date} - {span})", "date_trunc({unit}, {time})", "({time} AT TIME ZONE 'Europe/Oslo')",
    "({time})::timestamptz(0)", "greatest({time}, {date})",
];

#[rustfmt::skip]
pub(super) const SPAN: &[&str] = &[
    "INTERVAL '1 day'", "INTERVAL '1 mon -3 hours'", "INTERVAL '90.5 seconds'",
    "({time} - {time})", "({span} + {span})", "({span} * {small})", "({span} / 7)", "(- {span})", "age({time}, {time})",
    "justify_interval({span})",
];

#[rustfmt::skip]
pub(super) const ARRAY: &[&str] = &[
    "ARRAY[1, 2]", "@.a", "@.a",
    "ARRAY[{small}, ({int} % 5)::int]", "({array} || {array})", "array_append({array}, {small})",
    "array_remove({array}, {small})", "({array})[{small}:{small}]",
    "ARRAY(SELECT $x.j::int FROM # $x WHERE {link+x} ORDER BY $x.id)",
];

#[rustfmt::skip]
pub(super) const JSON: &[&str] = &[
    "'1'::jsonb", "@.o", "@.o",
    "({json} -> 'k')", "({json} || {json})", "to_jsonb({array})", "jsonb_build_object('k', {int}, 'w', {text})",
];

/// Integers that no arithmetic of the grammar's makes overflow.
pub(super) const SHORT: &[&str] = &[
    "1",
    "-2",
    "@.id",
    "(@.i % 100)",
    "({int} % 100)",
    "({int} % 30000)",
];

/// Numerics whose products and quotients have no more digits than covey keeps.
pub(super) const MONEY: &[&str] = &[
    "1.5",
    "-2.25",
    "(@.n % 1000)",
    "({num} % 1000)::numeric(7, 2)",
];

/// Tests whose constants are read by the time zone or the date style.
pub(super) const DATED: &[&str] = &[
    "(@.z >= '2020-02-29')",
    "(@.d < '01/03/2020')",
    "(@.t > '12/03/2021')",
    "(@.z BETWEEN '2021-11-07 01:00' AND '2021-11-07 07:00')",
    "(@.z IN ('2020-02-29', '2021-11-07 11:00'))",
    "(@.z::date = '2020-02-29')",
];

/// These fail for some rows. Each query that has one works it out for every row, and it can fail in only one way.
#[rustfmt::skip]
pub(super) const FALLIBLE: &[&str] = &[
    "@.i + @.i", "@.j * @.j", "@.b - @.i", "abs(@.j)", "- @.b", "@.i / @.j", "@.n % @.j", "@.b::int", "@.i::smallint",
    "@.n::numeric(5, 1)", "@.f::int", "@.s::int", "sqrt(@.f)", "substr(@.s, 1, @.j)", "@.o::int", "sum(@.i * @.i)",
];
