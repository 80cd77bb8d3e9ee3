"""Runs a suite of queries on covey and on DuckDB, checks that they agree, and prints their times."""

import argparse
import math
import os
import statistics
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from decimal import Decimal
from itertools import pairwise
from pathlib import Path

from engines import Covey, DuckDB, Engine, Row

# A schema, a CSV file for each of its tables, and queries.
Suite = tuple[str, list[Path], list[str]]

# DuckDB divides decimals in double precision.
RELATIVE_TOLERANCE = 1e-12


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--covey", type=Path, required=True, help="the covey binary")
    parser.add_argument("--work", type=Path, required=True, help="a folder for the generated data and the databases")
    parser.add_argument("--scale", type=float, default=1, help="the scale factor (default: 1)")
    parser.add_argument("--nodes", type=int, nargs="+", default=[1, 3], help="the sizes of cluster (default: 1 3)")
    parser.add_argument("--runs", type=int, default=7, help="timed runs, of which the median counts (default: 7)")
    return parser


def same_value(ours: object, theirs: object) -> bool:
    if isinstance(ours, Decimal) and isinstance(theirs, float) and Decimal(f"{theirs:.2f}") == Decimal(repr(theirs)):
        # It also rounds such a quotient in binary, where a half may go down.
        return ours - Decimal(repr(theirs)) in (0, Decimal("0.01")) or math.isclose(
            ours, theirs, rel_tol=RELATIVE_TOLERANCE
        )
    if isinstance(ours, Decimal | float) and isinstance(theirs, float):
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


def compare(title: str, options: argparse.Namespace, schema: str, files: Sequence[Path], queries: Sequence[str]) -> int:
    """Gives the exit status."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=options.work)))
        engines: list[Engine] = [stack.enter_context(DuckDB(folder / "peer.duckdb"))]
        engines += [stack.enter_context(Covey(options.covey, folder / str(n), n)) for n in options.nodes]
        print(f"{title} at scale factor {options.scale:g}, on {len(os.sched_getaffinity(0))} cores")
        for engine in engines:
            started = time.perf_counter()
            engine.load(schema, files)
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
