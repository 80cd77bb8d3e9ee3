"""Runs TPC-H, TPC-DS, web events and functions on covey, DuckDB and ClickHouse, and draws the times."""

import argparse
import sys
from pathlib import Path

from matplotlib.figure import Figure

import events
import functions
import tpcds
import tpch
from compare import Suite, Times, argument_parser, compare
from design import designed


def suite_named(name: str, options: argparse.Namespace) -> Suite:
    match name.partition("-"):
        case "tpch", "-", scale:
            return tpch.suite(options.work, float(scale), options.covey)
        case "events", "-", scale:
            return events.suite(options.work, float(scale))
        case "functions", "-", scale:
            return functions.suite(options.work, float(scale))
        case "tpcds", "-", scale if options.queries:
            return tpcds.suite(options.work, float(scale), options.queries)
    raise SystemExit(f"{name}: a suite is tpch-SCALE, events-SCALE, functions-SCALE or, with --queries, tpcds-SCALE")


def draw(results: dict[str, Times], path: Path) -> None:
    figure = Figure(figsize=(10, 2.4 * len(results)), layout="constrained")
    for axes, (title, times) in zip(figure.subplots(len(results), squeeze=False).flat, results.items(), strict=True):
        for name in [name for name in times if name != "DuckDB"]:
            ratios = [own / peer for own, peer in zip(times[name], times["DuckDB"], strict=True)]
            axes.plot(range(1, len(ratios) + 1), ratios, "o", markersize=4, label=name)
        axes.axhline(1, color="black", linewidth=0.8)
        axes.set_yscale("log", base=2)
        axes.yaxis.set_major_formatter("{x:g}×")
        axes.set(title=title, xlabel="Query", ylabel="Time / DuckDB's")
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    figure.savefig(path)


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument(
        "--suites", nargs="+", help="(default: tpch-1 tpch-10 events-1 functions-1, and tpcds-1 with --queries)"
    )
    parser.add_argument("--nodes", type=int, nargs="+", default=[1, 3], help="the sizes of cluster (default: 1 3)")
    parser.add_argument("--no-clickhouse", action="store_true", help="leave ClickHouse out")
    parser.add_argument("--design", action="store_true", help="time TPC-H and TPC-DS with the designer's design too")
    options = parser.parse_args()
    results, wrong = {}, []
    for name in options.suites or [
        "tpch-1",
        "tpch-10",
        "events-1",
        "functions-1",
        *(["tpcds-1"] if options.queries else []),
    ]:
        suite = suite_named(name, options)
        results[suite.title], faults = compare(
            suite, options, designed if options.design and name.startswith("tpc") else None
        )
        wrong += faults
    draw(results, options.work / "speed.png")
    print(f"The chart is {options.work / 'speed.png'}")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
