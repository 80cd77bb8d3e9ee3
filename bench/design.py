"""Times TPC-H, or TPC-DS if --queries is given, before and after the designer has seen it with other constants."""

import os
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import tpcds
import tpch
from compare import argument_parser, print_cells, print_row, same_rows
from engines import Covey, Engine
from peers import DuckDB, apart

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


def on_first_columns(schema: str) -> str:
    design = r"\1 ORDER BY \2 SEGMENTED BY HASH(\2) ALL NODES;"
    return re.sub(r"(CREATE TABLE \w+ \(\s*(\w+).*?\));", design, schema, flags=re.DOTALL)


def median_time(engine: Engine, query: str, runs: int) -> float:
    return statistics.median(engine.milliseconds(query) for _ in range(runs))


def number(engine: Covey, query: str) -> int:
    return int(str(engine.query(query)[0][0]))


def bytes_read(engine: Covey, query: str) -> int:
    engine.query(query)
    last = "FROM query_requests WHERE success ORDER BY start_timestamp DESC LIMIT 1"
    return number(engine, f"SELECT bytes_read_from_depot + bytes_read_from_communal {last}")


def single_projections(engine: Covey, runs: int) -> None:
    expected, before = engine.query(DASHBOARD), median_time(engine, DASHBOARD, runs)
    engine.connection.execute(f"CREATE PROJECTION totals AS {TOTALS}; CREATE PROJECTION by_date AS {BY_DATE}".encode())
    engine.query("SELECT refresh()")
    engine.wait_for_depots()
    if engine.query(DASHBOARD) != expected:
        raise RuntimeError("the aggregate projection gives another answer")
    after = median_time(engine, DASHBOARD, runs)
    print(f"A dashboard: {before:.0f} ms, and {after:.1f} ms from an aggregate projection: {before / after:.0f}x")
    week, whole = (
        bytes_read(engine, RANGE.format(*ends)) for ends in [("1995-06-01", "1995-06-07"), ("1900-01-01", "2100-01-01")]
    )
    print(f"A week on the sort key reads {week / whole:.2%} of what all dates do", flush=True)
    engine.connection.execute("DROP PROJECTION totals, by_date")


def designed(engine: Covey, peer: Engine, queries: Sequence[str], runs: int) -> int:
    """Gives the exit status."""
    size = "SELECT sum(used_bytes) FROM projections"
    plain_bytes = number(engine, size)
    before = [(engine.query(query), median_time(engine, query, runs)) for query in queries]
    started = time.perf_counter()
    workload = ";".join(with_other_constants(query).strip().removesuffix(";") + "\n" for query in queries)
    report = engine.connection.execute("SELECT designer_deploy(%s)", [workload]).fetchall()[0][0]
    engine.wait_for_depots()
    print(
        f"{report}\nin {time.perf_counter() - started:.0f} s, for {number(engine, size) / plain_bytes:.2f}x the storage"
    )

    print_cells("Query", ["Designed, ms", "Plain, ms", "DuckDB, ms"])
    all_times, wrong = [], []
    for place, (query, (expected, plain)) in enumerate(zip(queries, before, strict=True), start=1):
        wrong += [] if same_rows(engine.query(query), expected) else [f"Q{place}"]
        peer.query(query)
        all_times.append([median_time(engine, query, runs), plain, median_time(peer, query, runs)])
        print_row(f"Q{place}", all_times[-1])
    print_row("Geomean", [statistics.geometric_mean(times) for times in zip(*all_times, strict=True)])
    print(f"\nOTHER ANSWERS: {', '.join(wrong)}" if wrong else f"\nAll {len(queries)} answers are the same.")
    return 1 if wrong else 0


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--scale", type=float, default=1, help="the scale factor (default: 1)")
    parser.add_argument("--nodes", type=int, nargs="+", default=[1], help="the sizes of cluster (default: 1)")
    options = parser.parse_args()
    if options.queries:
        suite = tpcds.suite(options.work, options.scale, options.queries)
    else:
        suite = tpch.suite(options.work, options.scale, options.covey)
    status = 0
    for node_count in options.nodes:
        with (
            tempfile.TemporaryDirectory(dir=options.work) as folder,
            Covey(options.covey, Path(folder), node_count) as engine,
            apart(DuckDB, Path(folder) / "peer.duckdb") as peer,
        ):
            print(f"{suite.title}, {engine.name}, {len(os.sched_getaffinity(0))} cores", flush=True)
            peer.load(suite.schema, suite.files)
            engine.load(on_first_columns(suite.schema), suite.files)
            engine.query("SELECT do_tm_task('moveout')")
            if not options.queries:
                single_projections(engine, options.runs)
            status |= designed(engine, peer, suite.queries, options.runs)
    return status


if __name__ == "__main__":
    sys.exit(main())
