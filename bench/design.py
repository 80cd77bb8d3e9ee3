"""Times a loaded suite again, after the designer has seen its queries with other constants."""

import re
import statistics
import time

from answers import same_answer
from compare import Suite, print_cells, print_row
from engines import Covey, Engine, Row
from servers import wait_for_depots

DASHBOARD = """SELECT l_shipmode, date_trunc('month', l_shipdate), sum(l_extendedprice), avg(l_quantity), count(*)
    FROM lineitem WHERE l_shipdate >= '1995-01-01' GROUP BY 1, 2 ORDER BY 1, 2"""
TOTALS = "SELECT l_shipmode, l_shipdate, sum(l_extendedprice), sum(l_quantity) FROM lineitem GROUP BY 1, 2"
BY_DATE = "SELECT l_shipdate, l_partkey, l_extendedprice FROM lineitem ORDER BY l_shipdate"
RANGE = "SELECT max(l_partkey), max(l_extendedprice) FROM lineitem WHERE l_shipdate BETWEEN '{}' AND '{}'"


def with_other_constants(query: str) -> str:
    """Years are one less, and the other numbers and texts that are compared with are changed a little."""
    query = re.sub(r"([=<>]\s*)(\d{1,3})\b(?!\.)", lambda match: f"{match[1]}{int(match[2]) + 1}", query)
    query = re.sub(r"(=\s*'[A-Za-z][^']*)'", r"\1x'", query)
    return re.sub(r"\b(199\d|200\d)\b(?!-02-29)", lambda match: str(int(match[1]) - 1), query)


def median_time(engine: Engine, query: str, runs: int) -> float:
    return statistics.median(engine.milliseconds(query) for _ in range(runs))


def number(engine: Covey, query: str) -> int:
    return int(str(engine.query(query)[0][0]))


def bytes_read(engine: Covey, query: str) -> int:
    engine.query(query)
    last = "FROM query_requests WHERE success ORDER BY start_timestamp DESC LIMIT 1"
    return number(engine, f"SELECT bytes_read_from_depot + bytes_read_from_communal {last}")


def single_projections(engine: Covey, runs: int) -> None:
    """For TPC-H."""
    expected, before = engine.query(DASHBOARD), median_time(engine, DASHBOARD, runs)
    engine.connection.execute(f"CREATE PROJECTION totals AS {TOTALS}; CREATE PROJECTION by_date AS {BY_DATE}".encode())
    engine.query("SELECT refresh()")
    wait_for_depots(engine.connection)
    if engine.query(DASHBOARD) != expected:
        raise RuntimeError("the aggregate projection gives another answer")
    after = median_time(engine, DASHBOARD, runs)
    print(f"A dashboard: {before:.0f} ms, and {after:.1f} ms from an aggregate projection: {before / after:.0f}x")
    week, whole = (
        bytes_read(engine, RANGE.format(*ends)) for ends in [("1995-06-01", "1995-06-07"), ("1900-01-01", "2100-01-01")]
    )
    print(f"A week on the sort key reads {week / whole:.2%} of what all dates do", flush=True)
    engine.connection.execute("DROP PROJECTION totals, by_date")


def check_baseline(engine: Covey) -> None:
    """The tables were given no design, and those with more than a row all lead with an integer."""
    first = "SELECT projection_name, table_column_name FROM projection_columns WHERE column_position = 0"
    layouts = f"""SELECT order_by, segment_expression, anchor_table_name || '.' || table_column_name
        FROM projections JOIN ({first}) f USING (projection_name) WHERE row_count > 1"""
    for order, segments, column in engine.query(layouts):
        if (order, segments) != (column, f"hash({column})"):
            raise RuntimeError(f"a table is sorted on {order} and segmented by {segments}, not by its first column")


def designed(engine: Covey, peer: Engine, suite: Suite, plain: list[tuple[list[Row], float]], runs: int) -> list[str]:
    """`plain` has each query's answer and time with no design. Names the queries whose answers have changed."""
    size = "SELECT sum(used_bytes) FROM projections"
    check_baseline(engine)
    if suite.title.startswith("TPC-H"):
        single_projections(engine, runs)
    plain_bytes, started = number(engine, size), time.perf_counter()
    workload = ";".join(with_other_constants(query).strip().removesuffix(";") + "\n" for query in suite.queries)
    report = engine.connection.execute("SELECT designer_deploy(%s)", [workload]).fetchall()[0][0]
    wait_for_depots(engine.connection)
    print(
        f"{report}\nin {time.perf_counter() - started:.0f} s, for {number(engine, size) / plain_bytes:.2f}x the storage"
    )

    print_cells("", ["Designed", "Plain", "DuckDB"])
    all_times, wrong = [], []
    for place, (query, (expected, before)) in enumerate(zip(suite.queries, plain, strict=True), start=1):
        wrong += [] if same_answer(engine.query(query), expected, query, peer) else [f"Q{place} with the design"]
        peer.query(query)
        turns = [(engine.milliseconds(query), peer.milliseconds(query)) for _ in range(runs)]
        own, others = map(statistics.median, zip(*turns, strict=True))
        all_times.append([own, before, others])
        print_row(f"Q{place}", all_times[-1])
    print_row("Geomean", [statistics.geometric_mean(times) for times in zip(*all_times, strict=True)])
    print(f"OTHER ANSWERS: {', '.join(wrong)}" if wrong else "Every answer is as it was.")
    return wrong
