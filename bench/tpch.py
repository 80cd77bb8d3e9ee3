"""Runs TPC-H on covey and on DuckDB, checks that they agree, and prints their times."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from compare import Suite, argument_parser, compare

SCHEMA = Path(__file__).parent.parent / "server/src/local/sample/schema.sql"


def generate(work: Path, scale: float) -> list[Path]:
    folder = work / f"tpch-{scale:g}"
    if not folder.exists():
        unfinished = Path(tempfile.mkdtemp(dir=work))
        subprocess.run(["tpcgen-cli", "tpch", "csv", "-s", str(scale), "-o", unfinished], check=True)
        unfinished.rename(folder)
    return sorted(folder.glob("*.csv"))


def list_queries(binary: Path, scale: float) -> list[str]:
    listing = subprocess.run([binary, "tpch-queries", str(scale)], check=True, capture_output=True)
    return listing.stdout.decode().split(";")[:-1]


def suite(options: argparse.Namespace) -> Suite:
    return SCHEMA.read_text(), generate(options.work, options.scale), list_queries(options.covey, options.scale)


def main() -> int:
    options = argument_parser(__doc__).parse_args()
    return compare("TPC-H", options, *suite(options))


if __name__ == "__main__":
    sys.exit(main())
