"""Runs TPC-H on covey and on DuckDB, checks that they agree, and prints their times."""

import argparse
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from decimal import Decimal
from itertools import pairwise
from pathlib import Path

from engines import Covey, DuckDB, Engine, Row

SCHEMA = Path(__file__).parent.parent / "server/src/local/sample/schema.sql"
# DuckDB divides decimals in double precision.
RELATIVE_TOLERANCE = 1e-12


def generate(work: Path, scale: float) -> list[Path]:
    folder = work / f"tpch-{scale:g}"
    if not folder.exists():
        unfinished = Path(tempfile.mkdtemp(dir=work))
        subprocess.run(["tpchgen-cli", "csv", "-s", str(scale), "-o", unfinished], check=True)
        unfinished.rename(folder)
    return sorted(folder.glob("*.csv"))


def list_queries(binary: Path, scale: float) -> list[str]:
    listing = subprocess.run([binary, "tpch-queries", str(scale)], check=True, capture_output=True)
    return listing.stdout.decode().split(";")[:-1]


def same_value(ours: object, theirs: object) -> bool:
    if isinstance(ours, Decimal) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=RELATIVE_TOLERANCE)
    return ours == theirs


def same_rows(ours: Sequence[Row], theirs: Sequence[Row]) -> bool:
    return len(ours) == len(theirs) and all(
        len(a) == len(b) and all(map(same_value, a, b)) for a, b in zip(ours, theirs, strict=True)
    )


def milliseconds(engine: Engine, sql: str) -> float:
    started = time.perf_counter()
    engine.query(sql)
    return (time.perf_counter() - started) * 1000


def print_row(label: str, times: Sequence[float]) -> None:
    """Each time is compared with the one before it."""
    ratios = [f"{later / earlier:.2f}x" for earlier, later in pairwise(times)]
    print(f"{label:<8}" + "".join(f"{cell:>18}" for cell in [*(f"{each:.1f}" for each in times), *ratios]), flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--covey", type=Path, required=True, help="the covey binary")
    parser.add_argument("--work", type=Path, required=True, help="a folder for the generated data and the databases")
    parser.add_argument("--scale", type=float, default=1, help="TPC-H's scale factor (default: 1)")
    parser.add_argument("--nodes", type=int, nargs="+", default=[1, 3], help="the sizes of cluster (default: 1 3)")
    parser.add_argument("--runs", type=int, default=7, help="timed runs, of which the median counts (default: 7)")
    options = parser.parse_args()

    files = generate(options.work, options.scale)
    queries = list_queries(options.covey, options.scale)

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=options.work)))
        engines: list[Engine] = [stack.enter_context(DuckDB(folder / "tpch.duckdb"))]
        engines += [stack.enter_context(Covey(options.covey, folder / str(n), n)) for n in options.nodes]
        print(f"TPC-H at scale factor {options.scale:g}, on {len(os.sched_getaffinity(0))} cores")
        for engine in engines:
            started = time.perf_counter()
            engine.load(SCHEMA.read_text(), files)
            print(f"{engine.name} loaded in {time.perf_counter() - started:.1f} s", flush=True)

        names = [engine.name for engine in engines]
        headings = [f"{name}, ms" for name in names] + [f"{b} / {a}" for a, b in pairwise(names)]
        print(f"\n{'Query':<8}" + "".join(f"{heading:>18}" for heading in headings))
        all_times, wrong = [], []
        for number, sql in enumerate(queries, start=1):
            # This run checks the answers, and warms the caches.
            expected, *answers = (engine.query(sql) for engine in engines)
            wrong += [
                f"Q{number} on {n}" for n, rows in zip(names[1:], answers, strict=True) if not same_rows(rows, expected)
            ]
            runs = [[milliseconds(engine, sql) for engine in engines] for _ in range(options.runs)]
            all_times.append([statistics.median(times) for times in zip(*runs, strict=True)])
            print_row(f"Q{number}", all_times[-1])
        print_row("Geomean", [statistics.geometric_mean(times) for times in zip(*all_times, strict=True)])

    print(f"\nWRONG ANSWERS: {', '.join(wrong)}" if wrong else f"\nAll {len(queries)} answers agree with DuckDB's.")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
