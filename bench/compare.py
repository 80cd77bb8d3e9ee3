"""Runs a suite of queries on covey and its peers, checks that they agree, and prints what it measures."""

import argparse
import math
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from answers import same_answer
from engines import Covey, Engine, Row
from peers import ClickHouse, DuckDB, apart

# For each engine, the milliseconds of each query. NaN is for one that a peer could not run.
Times = dict[str, list[float]]


@dataclass
class Suite:
    title: str
    schema: str
    # CSV with a header, each named for its table.
    files: list[Path]
    queries: list[str]
    # A query with the parameter $1, and values for it.
    lookup: tuple[str, list[int]] = field(default_factory=lambda: ("", []))
    # The same rows and queries in DuckDB's own types and words, if those differ. ClickHouse is then left out.
    for_duckdb: "Suite | None" = None


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--covey", type=Path, required=True, help="the covey binary")
    parser.add_argument("--work", type=Path, required=True, help="a folder for the generated data and the databases")
    parser.add_argument("--queries", type=Path, help="a folder with an .sql file for each of TPC-DS's queries")
    parser.add_argument("--runs", type=int, default=5, help="timed runs, of which the median counts (default: 5)")
    return parser


def print_cells(label: str, cells: Sequence[str]) -> None:
    print(f"{label:<12}" + "".join(f"{cell:>20}" for cell in cells), flush=True)


def print_row(label: str, figures: Sequence[float]) -> None:
    """Each figure is also given as a ratio to the first."""
    print_cells(label, [f"{figures[0]:.2f}", *(f"{each:.2f} {each / figures[0]:6.2f}x" for each in figures[1:])])


def load_seconds(engine: Engine, suite: Suite) -> float:
    started = time.perf_counter()
    engine.load(suite.schema, suite.files)
    return time.perf_counter() - started


# Gets the first cluster, DuckDB, the suite, each query's answer and time on that cluster, and the count of runs.
Sequel = Callable[[Covey, Engine, Suite, list[tuple[list[Row], float]], int], list[str]]


def compare(suite: Suite, options: argparse.Namespace, sequel: Sequel | None) -> tuple[Times, list[str]]:
    """Also names the answers of covey's that are not DuckDB's."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=options.work)))
        duckdb = stack.enter_context(apart(DuckDB, folder / "peer.duckdb"))
        ours = {f"covey x{n}": stack.enter_context(Covey(options.covey, folder / str(n), n)) for n in options.nodes}
        engines: dict[str, Engine] = {"DuckDB": duckdb, **ours}
        if not options.no_clickhouse and not suite.for_duckdb:
            engines["ClickHouse"] = stack.enter_context(apart(ClickHouse, folder / "clickhouse"))
        suites = dict.fromkeys(engines, suite) | {"DuckDB": suite.for_duckdb or suite}
        print(f"\n{suite.title}, on {len(os.sched_getaffinity(0))} cores. Queries are in ms.")
        print_cells("", list(engines))
        print_row("Load, s", [load_seconds(engine, suites[name]) for name, engine in engines.items()])
        print_row("Stored, MB", [engine.stored_bytes() / 1e6 for engine in engines.values()])

        times: Times = {name: [] for name in engines}
        differing, first, first_answers = [], next(iter(ours)), []
        for number, sql in enumerate(suites["DuckDB"].queries, start=1):
            texts = {name: suites[name].queries[number - 1] for name in engines}
            # This run checks the answers, and warms the caches.
            answers = {name: engine.answer(texts[name]) for name, engine in engines.items()}
            able = {name: rows for name, rows in answers.items() if rows is not None}
            differing += [(name, number) for name in able if not same_answer(able[name], able["DuckDB"], sql, duckdb)]
            first_answers.append(able[first])
            runs = [{name: engines[name].milliseconds(texts[name]) for name in able} for _ in range(options.runs)]
            for name in engines:
                times[name].append(statistics.median(run.get(name, math.nan) for run in runs))
            print_row(f"Q{number}", [own[-1] for own in times.values()])
        print_row("Total", [sum(own) for own in times.values()])
        # An engine's ratio is for the queries that it ran.
        ratios = [[a / b for a, b in zip(own, times["DuckDB"], strict=True) if a > 0] for own in times.values()]
        mean = statistics.geometric_mean(times["DuckDB"])
        print_row("Geomean", [mean * statistics.geometric_mean(own) for own in ratios])
        if suite.lookup[1]:
            print_row("Lookup", [engine.lookup_milliseconds(*suite.lookup) for engine in engines.values()])
        print_row("Peak, MB", [engine.peak_bytes() / 1e6 for engine in engines.values()])
        plain = list(zip(first_answers, times[first], strict=True))
        changed = sequel(ours[first], duckdb, suite, plain, options.runs) if sequel else []

    for name in engines:
        own = [f"Q{number}" for other, number in differing if other == name]
        if name != "DuckDB":
            print(f"{name}: " + (f"OTHER ANSWERS in {', '.join(own)}" if own else "every answer agrees with DuckDB's"))
    return times, [f"Q{number} on {name}" for name, number in differing if name in ours] + changed
