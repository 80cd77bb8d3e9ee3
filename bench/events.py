"""A wide table of made-up web events, whose texts are skewed and have many values."""

import tempfile
from pathlib import Path

import duckdb

from compare import Suite

ROWS_AT_SCALE_ONE = 10_000_000

# Each column's type, and its value for row `i`. `skewed(n, k)` is below n, and small far more often than large.
COLUMNS = {
    "event_id": ("bigint", "(hash(i, 0) >> 1)::bigint"),
    "happened": ("timestamp", "timestamp '2025-03-01' + to_seconds(second)"),
    "day": ("date", "(timestamp '2025-03-01' + to_seconds(second))::date"),
    "visitor": ("bigint", "(hash(person, 1) >> 1)::bigint"),
    "visit": ("bigint", "(hash(person, second // 1800) >> 1)::bigint"),
    "site": ("integer", "hash(page) % 3000"),
    "kind": ("text", "['view', 'click', 'scroll', 'search', 'cart', 'purchase'][1 + skewed(6, hash(i, 2))]"),
    "url": ("text", "'https://' || word(hash(page) % 3000) || '.example/' || word(page % 97) || '/' || word(page)"),
    "title": ("text", "word(page % 1009) || ' ' || word(page % 211) || ' and ' || word(page)"),
    "referrer": ("text", "if(hash(i, 3) % 3 > 0, 'https://' || word(source % 5003) || '.example/?q=' || source, NULL)"),
    "phrase": ("text", "if(hash(i, 4) % 7 = 0, word(sought % 4001) || ' ' || word(sought // 7), NULL)"),
    "agent": ("text", "'Browser/' || 90 + device % 40 || '.0 (' || word(device % 13) || '; ' || word(device) || ')'"),
    "address": ("text", "'10.' || person % 251 || '.' || person // 251 % 251 || '.' || person // 63001"),
    "country": ("text", "upper(word(skewed(180, hash(person, 5))))"),
    "region": ("integer", "skewed(4000, hash(person, 6))"),
    "language": ("text", "word(skewed(40, hash(person, 7)))"),
    "campaign": ("integer", "if(hash(i, 8) % 20 = 0, skewed(500, hash(i, 9)), NULL)"),
    "screen_width": ("smallint", "320 + 80 * (device % 29)"),
    "screen_height": ("smallint", "480 + 40 * (device % 31)"),
    "is_mobile": ("boolean", "device % 3 = 0"),
    "is_new": ("boolean", "hash(i, 10) % 9 = 0"),
    "status": ("smallint", "[200, 304, 404, 302, 500][1 + skewed(5, hash(i, 11))]"),
    "bytes": ("integer", "500 + skewed(2000000, hash(i, 12))"),
    "load_ms": ("integer", "20 + skewed(9000, hash(i, 13))"),
    "scrolled": ("double precision", "hash(i, 14) % 1000 / 1000"),
    "revenue": ("numeric(12, 2)", "if(hash(i, 15) % 50 = 0, hash(i, 16) % 40000 / 100, 0)::numeric(12, 2)"),
}
DRAWS = """i * 2592000 // $rows AS second, skewed($rows // 5, hash(i, 20)) AS person,
    skewed($rows // 2, hash(i, 21)) AS page, skewed($rows // 3, hash(i, 22)) AS source,
    skewed($rows // 4, hash(i, 23)) AS sought, skewed(3000, hash(person, 24)) AS device"""
MACROS = """
    CREATE MACRO skewed(n, k) AS floor(n * pow(k % 1000000007 / 1000000007, 4))::bigint;
    CREATE MACRO word(k) AS translate(substr(md5(k::text), 1, 4 + k::bigint % 6), '0123456789', 'oiulmnrstk')"""

TOP = "ORDER BY n DESC, 1 LIMIT 10"
QUERIES = [
    "SELECT count(*) FROM events WHERE campaign IS NOT NULL",
    "SELECT sum(bytes), avg(load_ms), min(happened), max(happened) FROM events",
    "SELECT count(DISTINCT visitor) FROM events",
    "SELECT count(DISTINCT phrase) FROM events",
    "SELECT kind, status, count(*), sum(revenue) FROM events GROUP BY 1, 2 ORDER BY 1, 2",
    f"SELECT region, count(DISTINCT visitor) AS n FROM events GROUP BY 1 {TOP}",
    f"SELECT country, count(DISTINCT visit) AS n, sum(revenue), avg(screen_width) FROM events GROUP BY 1 {TOP}",
    f"SELECT phrase, count(*) AS n FROM events WHERE phrase IS NOT NULL GROUP BY 1 {TOP}",
    f"SELECT phrase, count(DISTINCT visitor) AS n FROM events WHERE phrase IS NOT NULL GROUP BY 1 {TOP}",
    f"SELECT visitor, count(*) AS n FROM events GROUP BY 1 {TOP}",
    f"SELECT url, count(*) AS n FROM events GROUP BY 1 {TOP}",
    "SELECT address, agent, count(*) AS n, sum(bytes) FROM events GROUP BY 1, 2 ORDER BY n DESC, 1, 2 LIMIT 10",
    f"SELECT visit, count(*) AS n, max(load_ms) FROM events WHERE is_mobile GROUP BY 1 {TOP}",
    "SELECT count(*) FROM events WHERE url LIKE '%sale%'",
    f"SELECT phrase, count(*) AS n, min(url) FROM events WHERE title LIKE '%ama%' AND phrase <> '' GROUP BY 1 {TOP}",
    f"SELECT title, count(*) AS n FROM events WHERE referrer LIKE 'https://b%' AND url NOT LIKE '%e/a%' GROUP BY 1 {TOP}",
    "SELECT * FROM events WHERE url LIKE '%kit%' ORDER BY happened, event_id LIMIT 10",
    "SELECT phrase, event_id FROM events WHERE phrase IS NOT NULL ORDER BY phrase, event_id LIMIT 10",
    f"SELECT site, avg(length(url)) AS n, count(*) FROM events GROUP BY 1 HAVING count(*) > 1000 {TOP}",
    f"SELECT substring(referrer, 9, 4), count(*) AS n FROM events WHERE referrer IS NOT NULL GROUP BY 1 {TOP}",
    f"SELECT url, count(*) AS n FROM events WHERE day BETWEEN '2025-03-10' AND '2025-03-12' AND NOT is_new GROUP BY 1 {TOP}",
    "SELECT date_trunc('hour', happened), count(*), sum(revenue) FROM events WHERE site < 300 GROUP BY 1 ORDER BY 1",
]


def generate(work: Path, scale: float) -> Path:
    folder = work / f"events-{scale:g}"
    if not folder.exists():
        unfinished, values = Path(tempfile.mkdtemp(dir=work)), (f"{v} AS {name}" for name, (_, v) in COLUMNS.items())
        with duckdb.connect() as connection:
            connection.execute(MACROS)
            rows = f"SELECT {', '.join(values)} FROM (SELECT i, {DRAWS} FROM range($rows) AS t (i))"
            parameters = {"rows": int(scale * ROWS_AT_SCALE_ONE), "file": str(unfinished / "events.csv")}
            connection.execute(f"COPY ({rows}) TO $file (HEADER)", parameters)
        unfinished.rename(folder)
    return folder / "events.csv"


def suite(work: Path, scale: float) -> Suite:
    columns = ", ".join(f"{name} {kind}" for name, (kind, _) in COLUMNS.items())
    return Suite(f"Web events x{scale:g}", f"CREATE TABLE events ({columns});", [generate(work, scale)], QUERIES)
