//! Whole queries, and the relations that they read. Each relation has the tables' columns, so any
//! can stand on another.
//!
//! A query's own sort keys are written as positions, from which the comparison learns what order to
//! check.

pub(super) const QUERY: &[&str] = &[
    "SELECT * FROM #",
    "SELECT {any=x}, {any=x} FROM {source} $x WHERE {bool=x}",
    "SELECT $x.id, {any=x}, {any=x}, {any=x} FROM # $x",
    "SELECT DISTINCT {key=x}, {key=x} FROM {source} $x {sorted}",
    "SELECT DISTINCT {key=x}, {json=x}, {time=x} FROM {from} $x",
    "SELECT {int=x}, {text=x} FROM {source} $x {combine} SELECT trim_scale({num=y}), {text=y} \
     FROM {from} $y {sorted}",
    "SELECT {num=x} FROM {source} $x UNION ALL SELECT {num=y} FROM {from} $y",
    "SELECT trim_scale(k) FROM (SELECT {num=x} k FROM {source} $x {combine} SELECT {num=y} FROM \
     {from} $y) w",
    "SELECT $x.id, {num=x}, {num=x}, {num=x} FROM {source} $x",
    "WITH w AS (SELECT * FROM {from} $x WHERE {bool=x}) SELECT $x.id, {any=xy} FROM w $x JOIN w \
     $y ON {link=xy}",
    "WITH RECURSIVE r (k) AS (SELECT {small} UNION SELECT ({int=x} % 9)::int FROM r JOIN # $x ON \
     $x.id = r.k) SELECT * FROM r",
    "SELECT $x.id, u.* FROM {source} $x, unnest({array=x}) WITH ORDINALITY u {sorted}",
    // Joins.
    "SELECT {any=xy}, $x.id, $y.id FROM {from} $x JOIN {from} $y ON {link=xy} AND {bool=xy} WHERE \
     {bool=xy}",
    "SELECT $x.id, $y.id, {any=xy} FROM {from} $x {join} {from} $y ON {match=xy} AND {pair=xy} \
     WHERE {bool=xy} {sorted}",
    "SELECT $x.id, $y.id FROM {unique} $x {join} {rows} $y ON {match=xy} AND {bool=x} AND \
     {bool=y} {sorted}",
    "SELECT $x.id, $y.id FROM {rows} $x LEFT JOIN {unique} $y ON {pair=xy} AND {filter=y}",
    "SELECT $x.id, $y.id, $y.s FROM {unique} $x {join} {unique} $y ON $x.id = $y.id AND {pair=xy} \
     WHERE {filter=xy} {sorted}",
    "SELECT i, $x.id, $y.id FROM {from} $x {join} {from} $y USING (i) WHERE {bool=xy}",
    "SELECT $x.id, $y.id, w.id FROM # $x {join} # $y ON $x.i = $y.i {join} # w ON w.j = $y.j \
     WHERE {bool=xy}",
    "SELECT $x.id, l.* FROM {from} $x LEFT JOIN LATERAL (SELECT {any=xy} FROM # $y WHERE \
     {bool=xy} ORDER BY $y.id LIMIT {small}) l ON true",
    "SELECT $x.id, l.* FROM {source} $x, LATERAL (SELECT {aggregate=y} FROM # $y WHERE {link=xy} \
     GROUP BY $y.p) l",
    "SELECT $x.id, $x.n FROM {source} $x WHERE {filter=x} AND NOT EXISTS (SELECT FROM t4 $y WHERE \
     {match=xy} AND {filter=y})",
    // Groups.
    "SELECT trim_scale(k), count(*) FROM (SELECT {num=x} k FROM {source} $x) w GROUP BY k {sorted}",
    "SELECT {aggregate=x}, {aggregate=x} FROM {source} $x WHERE {bool=x}",
    "SELECT {key=x}, count(*), {aggregate=x}, {aggregate=x} FROM {source} $x GROUP BY 1 {sorted}",
    "SELECT {key=xy}, {aggregate=xy} FROM {from} $x, {from} $y WHERE {link=xy} GROUP BY 1 HAVING \
     count(*) {compare} {small}",
    "SELECT {grouped=x}, {projected=x}, {projected=x} FROM # $x WHERE {filter=x} GROUP BY 1",
    "SELECT {grouped=x}, {projected=x}, {projected=x} FROM t4 $x WHERE {filter=x} GROUP BY 1 \
     {sorted}",
    "SELECT {projected=x}, {projected=x} FROM # $x WHERE {filter=x} AND {filter=x}",
    // Groups that the planner may make below a join, and that the query makes there.
    "SELECT {grouped=xy}, {projected=x}, {projected=x} FROM {unique} $x {join} # $y ON {match=xy} \
     WHERE {filter=xy} GROUP BY 1",
    "SELECT {grouped=xy}, {projected=x}, {projected=xy} FROM # $x {join} # $y ON $x.i = $y.i \
     WHERE {filter=xy} GROUP BY 1",
    "SELECT {grouped=x}, {grouped=y}, {projected=y}, {projected=y} FROM # $x {join} {unique} $y \
     ON {match=xy} AND {pair=xy} GROUP BY 1, 2",
    "SELECT {projected=x}, {projected=x} FROM # $x {join} # $y ON $x.i = $y.j {join} # w ON w.s = \
     $y.s WHERE {filter=xy}",
    "SELECT $y.id, w.* FROM (SELECT i, {projected=x} FROM {source} $x GROUP BY i) w {join} {rows} \
     $y ON w.i = $y.j {sorted}",
    // Grouping sets. PostgreSQL 15 does not sort by a key that a filter makes constant, though a
    // set makes it NULL. `OFFSET 0` hides the filter from its planner.
    "SELECT i, p, grouping(i, p), {aggregate=x} FROM (SELECT * FROM {source} $x WHERE {bool=x} \
     OFFSET 0) $x GROUP BY CUBE (i, p) {sorted}",
    "SELECT s, j, {aggregate=x} FROM {from} $x GROUP BY GROUPING SETS (ROLLUP (s, j), (j), ())",
    "SELECT s, f, {projected=x}, {projected=x} FROM # $x WHERE {filter=x} GROUP BY ROLLUP (s, f)",
    "SELECT * FROM (SELECT {rolled=x} k, {rolled=x} l, count(*) c FROM {source} $x GROUP BY \
     {sets}) w WHERE {on_sets}",
    "SELECT j, p, {ranking}(j) WITHIN GROUP (ORDER BY {short=x} {order}) FROM {source} $x GROUP \
     BY {sets}",
    "SELECT j, p, sum(count(*)) OVER (PARTITION BY p ORDER BY j {order}) FROM (SELECT * FROM \
     {source} $x OFFSET 0) $x GROUP BY {sets} {sorted}",
    // Aggregates that belong to an outer query.
    "SELECT (SELECT max((SELECT {grouped=x}::text))), (SELECT {projected=x}) FROM {from} $x",
    "SELECT j, p, (SELECT count(*) + grouping($x.j) FROM # $y WHERE $y.i {compare} max($x.i)) \
     FROM {from} $x GROUP BY {sets}",
    "SELECT id, (SELECT string_agg($x.s, ',' ORDER BY $y.id) FROM # $y WHERE {link=xy}) FROM \
     {from} $x",
    // Windows, and what stands on them.
    "SELECT id, {window=x}, {window=x} FROM {rows} $x WHERE {bool=x}",
    "SELECT {running=x}, {running=x}, id FROM {unique} $x {sorted}",
    "SELECT {running=x}, id FROM {unique} $x ORDER BY 1 {order}, 2 LIMIT {small}",
    "SELECT DISTINCT {running=x}, p FROM {unique} $x {sorted}",
    "SELECT r, count(*) FROM (SELECT {running=x} r FROM {unique} $x) w GROUP BY 1 {sorted}",
    "SELECT id, rank() OVER (PARTITION BY r ORDER BY id) FROM (SELECT id, {running=x} r FROM \
     {unique} $x) w",
    "SELECT * FROM (SELECT id, s, row_number() OVER (PARTITION BY {grouped=x} ORDER BY n DESC, \
     id) r FROM # $x WHERE {filter=x}) w WHERE r <= {small}",
    // Sorts and limits.
    "SELECT {num=x}, id FROM {unique} $x ORDER BY 1 {order}, 2",
    "SELECT {num=x}, id FROM {unique} $x ORDER BY 1 {order}, 2 LIMIT {small}",
    "SELECT {key=x}, {key=x}, id FROM {source} $x WHERE {filter=x} {sorted}",
    "SELECT {key=x}, {key=x} FROM {source} $x ORDER BY 1 {order}, 2 {order} LIMIT {small} OFFSET \
     {small}",
    "SELECT id, {key=x} FROM {source} $x ORDER BY 2 {order} FETCH FIRST 3 ROWS WITH TIES",
    "SELECT DISTINCT ON (1) {key=x}, id FROM {source} $x ORDER BY 1, 2 {order}",
    "SELECT DISTINCT ON (1) {key=x}, id, unnest(a) FROM {unique} $x WHERE cardinality(a) > 0 \
     ORDER BY 1, 2 {order}",
    "SELECT {key=x}, id FROM {unique} $x WHERE {filter=x} ORDER BY 1 {order}, 2 LIMIT {small}",
    "SELECT {grouped=x} FROM # $x WHERE {filter=x} ORDER BY 1 {order} LIMIT {small}",
    // Random values, in queries whose answers do not depend on them.
    "SELECT count(*) FROM (SELECT u, lag(u) OVER (ORDER BY u) earlier FROM (SELECT {random} u \
     FROM {source} $x) w) w WHERE earlier > u",
    "SELECT count(*) <= 16 FROM (SELECT DISTINCT substr(gen_random_uuid()::text, 1, 1) FROM \
     {source} $x) w",
    "SELECT count(*) > 0 FROM ((SELECT id FROM t4 ORDER BY {random} LIMIT 20) EXCEPT (SELECT id \
     FROM t4 ORDER BY {random} LIMIT 20)) w",
    "SELECT r, count(*) FROM (SELECT rank() OVER (ORDER BY {random} {order}) r FROM {source} $x) \
     w GROUP BY 1 {sorted}",
    // Queries that may fail, for their values, their types or their grouping.
    "SELECT {fallible=x} FROM # $x",
    "SELECT ({any=x}) {is} ({any=x}) FROM # $x",
    "SELECT {grouped=x}, {grouped=x}, count(*) FROM # $x GROUP BY 1",
];

/// The queries of views. Each view is made in a session whose settings the queries do not share.
pub(super) const VIEW: &[&str] = &[
    "SELECT * FROM # $x WHERE {dated=x} OR {bool=x}",
    "SELECT id, i, j, b, n, m, f, s, v, {date=x} AS d, t, ({time=x})::timestamptz AS z, {dated=x} \
     AS p, a, o FROM # $x",
];

/// Grouping sets of a query's first two items.
pub(super) const SETS: &[&str] = &[
    "ROLLUP (1, 2)",
    "GROUPING SETS (1, 2)",
    "CUBE (1, 2)",
    "1, ROLLUP (2)",
    "2, CUBE (1)",
    "GROUPING SETS ((1, 2), (), 2)",
];

pub(super) const FROM: &[&str] = &[
    "#",
    "#",
    "{rows}",
    "{rows}",
    "(SELECT * FROM {from} $x UNION ALL SELECT * FROM # $x WHERE {bool=x})",
    "(SELECT $y.* FROM {rows} $x {join} # $y ON $x.i = $y.i)",
    "(SELECT DISTINCT j::int AS id, i, j, b, n, m, f, s, v, NULL::date AS d, t, z, p, a, o FROM \
     {from} $x)",
    "(SELECT id, i, j, b, n, m, f, s, v, d, t, z, p, a, NULL::jsonb AS o FROM (SELECT i, p, \
     min(id) AS id, max(j) AS j, count(*) AS b, max(n) AS n, min(m) AS m, max(f) AS f, min(s) AS \
     s, max(v) AS v, min(d) AS d, max(t) AS t, min(z) AS z, max(a) AS a FROM {from} $x GROUP BY \
     {sets}) w)",
];

/// Relations in which each row has an `id` of its own.
pub(super) const ROWS: &[&str] = &[
    "#",
    "#",
    "#",
    "v1",
    "v2",
    "(SELECT * FROM {rows} $x WHERE {bool=x})",
    "(SELECT * FROM {rows} $x ORDER BY {key=x} {order}, id LIMIT 7)",
    "(SELECT * FROM {rows} $x ORDER BY {key=x} {order})",
    "(SELECT id, {int=x} AS i, j, b, round({num=x}, 2) AS n, m, f, {text=x} AS s, v, d, t, z, \
     {bool=x} AS p, a, o FROM {rows} $x)",
    "(SELECT id, i, j, b, n, trim_scale({num=x}) AS m, f, s, v, d, t, z, p, a, o FROM {rows} $x)",
    "(SELECT id, i, j, {running=x} AS b, n, m, f, s, v, d, t, z, p, a, o FROM {rows} $x)",
    "(SELECT id, max(i) OVER {over=x} AS i, j, b, n, m, f, min(s) OVER {over=x} AS s, v, d, t, z, \
     p, a, o FROM {rows} $x)",
    "(SELECT DISTINCT ON (b, j) * FROM {rows} $x ORDER BY b {order}, j, id)",
    "(SELECT * FROM {rows} $x WHERE random() < 2 ORDER BY {random})",
    "(SELECT id, (random() * 0)::int + j AS i, j, b, n, m, f, s, v, d, t, z, p, a, o FROM {rows} \
     $x)",
];
