"""A table of made-up sales, with queries on JSON, arrays, times, statistics and money."""

import tempfile
from pathlib import Path

import duckdb

from compare import Suite

ROWS_AT_SCALE_ONE = 4_000_000

# Each column's type, and its text for row `i`. The times are spread over three years, in no order.
COLUMNS = {
    "id": ("bigint", "i"),
    "shop": ("integer", "hash(i, 0) % 1000"),
    "sold": ("timestamp", "timestamp '2023-01-01' + to_seconds(second)"),
    "paid": ("timestamptz", "(timestamp '2023-01-01' + to_seconds(second))::text || '+00'"),
    "weight": ("double precision", "hash(i, 1) % 1000000 / 1000"),
    "cost": ("numeric(12, 2)", "(hash(i, 2) % 50000 / 100)::numeric(12, 2)"),
    "price": ("numeric(12, 2)", "(1 + hash(i, 3) % 90000 / 100)::numeric(12, 2)"),
    "tags": ("text[]", "'{' || array_to_string(tags, ',') || '}'"),
    "props": (
        "jsonb",
        """json_object(
            'os', ['android', 'ios', 'linux', 'macos', 'windows'][1 + (hash(i, 4) % 5)::integer],
            'version', hash(i, 5) % 40, 'is_new', hash(i, 6) % 9 = 0, 'session', md5(i::text)[:12],
            'screen', json_object('width', 320 + 80 * (hash(i, 7) % 29), 'height', 480 + 40 * (hash(i, 8) % 31)))""",
    ),
}
DRAWS = """(hash(i, 9) % 94608000)::bigint AS second,
    ['tag' || hash(i, 10, n) % 200 FOR n IN range((hash(i, 11) % 6)::integer)] AS tags"""

# DuckDB has its own type for JSON, and writes a list in brackets.
DUCKDB_COLUMNS = COLUMNS | {"tags": ("text[]", "tags"), "props": ("json", COLUMNS["props"][1])}

COUNTED = "count(*) FROM sales GROUP BY 1 ORDER BY 1"
# Each query, and DuckDB's best way to write it, if that is another.
QUERIES = {
    f"SELECT props->>'os', {COUNTED}": None,
    "SELECT tag, count(*) FROM sales, unnest(tags) AS tag GROUP BY 1 ORDER BY 1": (
        "SELECT tag, count(*) FROM (SELECT unnest(tags) AS tag FROM sales) GROUP BY 1 ORDER BY 1"
    ),
    "SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY weight) FROM sales": "SELECT median(weight) FROM sales",
    f"SELECT to_char(sold, 'YYYY-MM'), {COUNTED}": f"SELECT strftime(sold, '%Y-%m'), {COUNTED}",
    f"SELECT (paid AT TIME ZONE 'Europe/Berlin')::date, {COUNTED}": None,
    "SELECT shop, stddev(weight) FROM sales GROUP BY 1 ORDER BY 1": None,
    # Sums would differ, since DuckDB rounds in binary, where a half may go down.
    "SELECT max(round(cost / price, 4)) FROM sales": None,
    "SELECT count(*) FROM sales WHERE props->>'os' = 'linux'": None,
    "SELECT shop, percentile_cont(0.5) WITHIN GROUP (ORDER BY weight) FROM sales GROUP BY 1 ORDER BY 1": (
        "SELECT shop, median(weight) FROM sales GROUP BY 1 ORDER BY 1"
    ),
    "SELECT count(*) FROM sales WHERE 'tag7' = ANY(tags)": (
        "SELECT count(*) FROM sales WHERE list_contains(tags, 'tag7')"
    ),
    # DuckDB's date_trunc takes no zone.
    """SELECT day AT TIME ZONE 'America/New_York', n FROM (
        SELECT date_trunc('day', paid, 'America/New_York') AS day, count(*) AS n FROM sales GROUP BY 1
    ) AS days ORDER BY 1""": f"SELECT date_trunc('day', paid AT TIME ZONE 'America/New_York'), {COUNTED}",
}


def generate(folder: Path, scale: float, columns: dict[str, tuple[str, str]]) -> Path:
    if not folder.exists():
        unfinished = Path(tempfile.mkdtemp(dir=folder.parent))
        values = ", ".join(f"{value} AS {name}" for name, (_, value) in columns.items())
        rows = f"SELECT {values} FROM (SELECT i, {DRAWS} FROM range($rows) AS t (i))"
        parameters = {"rows": int(scale * ROWS_AT_SCALE_ONE), "file": str(unfinished / "sales.csv")}
        with duckdb.connect() as connection:
            connection.execute(f"COPY ({rows}) TO $file (HEADER)", parameters)
        unfinished.rename(folder)
    return folder / "sales.csv"


def written_with(columns: dict[str, tuple[str, str]], queries: list[str], folder: Path, scale: float) -> Suite:
    definitions = ", ".join(f"{name} {kind}" for name, (kind, _) in columns.items())
    schema = f"CREATE TABLE sales ({definitions});"
    return Suite(f"Functions x{scale:g}", schema, [generate(folder, scale, columns)], queries)


def suite(work: Path, scale: float) -> Suite:
    ours = written_with(COLUMNS, list(QUERIES), work / f"functions-{scale:g}", scale)
    queries = [respelled or query for query, respelled in QUERIES.items()]
    ours.for_duckdb = written_with(DUCKDB_COLUMNS, queries, work / f"functions-duckdb-{scale:g}", scale)
    return ours
