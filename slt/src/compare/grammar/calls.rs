//! Calls of aggregates and window functions. A window over rows is ordered by `id`, which must then
//! be unique.

pub(super) const AGGREGATE: &[&str] = &[
    "count(*)",
    "count({any})",
    "count(DISTINCT {key})",
    "sum({int})",
    "sum(DISTINCT {int})",
    "sum({num})",
    "sum({float})",
    "avg({int})",
    "avg({num})",
    "min({int})",
    "max({text})",
    "min({float})",
    "max({float})",
    "max({time})",
    "min({array})",
    "sum({span})",
    "bool_and({bool})",
    "bool_or({bool})",
    "bit_or({int})",
    "sum({int}) FILTER (WHERE {bool})",
    "round(var_samp(@.j), 4)",
    "array_agg(DISTINCT {text})",
    "array_agg(DISTINCT {int})",
    "percentile_disc(0.5) WITHIN GROUP (ORDER BY {int} {order})",
    "percentile_cont(0.25) WITHIN GROUP (ORDER BY @.j)",
    "mode() WITHIN GROUP (ORDER BY {text})",
];

pub(super) const WINDOW: &[&str] = &[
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
    "count({any}) OVER (ORDER BY j {order} RANGE BETWEEN {small} PRECEDING AND {small} FOLLOWING \
     {exclude})",
    "sum(j) FILTER (WHERE {bool}) OVER (ORDER BY {key} {order} GROUPS {small} PRECEDING {exclude})",
    "count(*) OVER (ORDER BY t RANGE '1 year' PRECEDING)",
];

pub(super) const FRAME: &[&str] = &[
    "ROWS UNBOUNDED PRECEDING",
    "ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING",
    "ROWS BETWEEN {small} PRECEDING AND {small} FOLLOWING",
    "ROWS BETWEEN {small} FOLLOWING AND {small} FOLLOWING",
    "RANGE BETWEEN {small} PRECEDING AND {small} PRECEDING",
    "GROUPS BETWEEN {small} PRECEDING AND CURRENT ROW",
];

/// Windows of type `bigint`, whose values seem to rise or fall with the rows and mostly do not.
pub(super) const RUNNING: &[&str] = &[
    "count(*) OVER (ORDER BY id)",
    "count(*) OVER (PARTITION BY p ORDER BY id ROWS 2 PRECEDING)",
    "count(*) OVER {over}",
    "count({key}) OVER {over}",
    "sum(j) OVER {over}",
    "max(b) OVER {over}",
    "min(b) OVER {over}",
    "row_number() OVER (PARTITION BY {key} ORDER BY id {order})",
    "rank() OVER (ORDER BY {key} {order})",
    "dense_rank() OVER (PARTITION BY p ORDER BY b {order})",
    "lag(b) OVER (ORDER BY b, id)",
];

pub(super) const OVER: &[&str] = &[
    "()",
    "(ORDER BY id)",
    "(PARTITION BY i)",
    "(ORDER BY b {order})",
    "(ORDER BY id {order} {frame})",
    "(PARTITION BY {key} ORDER BY id ROWS {small} PRECEDING)",
    "(PARTITION BY {key} ORDER BY {key} {order}, id {frame})",
];

/// Aggregates that suit the projections that tables are given.
pub(super) const PROJECTED: &[&str] = &[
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
    "count(*) FILTER (WHERE {filter})",
    "avg(@.j) FILTER (WHERE {filter})",
    "sum(CASE WHEN {filter} THEN @.n ELSE 0 END)",
    "sum(CASE WHEN {filter} THEN @.b WHEN {filter} THEN 0 END)",
    "sum(CASE WHEN {filter} THEN 1 ELSE {small} END)",
];
