"""Runs TPC-DS on covey and on DuckDB, checks that they agree, and prints their times."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb

from compare import Suite, argument_parser, compare


def generate(work: Path, scale: float) -> Path:
    """Gives a folder with a CSV file for each table, and `schema.sql`, which has the generator's types."""
    folder = work / f"tpcds-{scale:g}"
    if folder.exists():
        return folder
    unfinished, schema = Path(tempfile.mkdtemp(dir=work)), ""
    subprocess.run(["tpcgen-cli", "tpcds", "parquet", "-q", "-s", str(scale), "-o", unfinished], check=True)
    for file in sorted(unfinished.glob("*.parquet")):
        table = duckdb.read_parquet(str(file))
        columns = ", ".join(f"{name} {kind}" for name, kind in zip(table.columns, table.types, strict=True))
        schema += f"CREATE TABLE {file.stem} ({columns});\n"
        table.write_csv(str(file.with_suffix(".csv")), header=True)
        file.unlink()
    (unfinished / "schema.sql").write_text(schema)
    return unfinished.rename(folder)


def suite(options: argparse.Namespace) -> Suite:
    folder = generate(options.work, options.scale)
    queries = [file.read_text() for file in sorted(options.queries.glob("*.sql"))]
    return (folder / "schema.sql").read_text(), sorted(folder.glob("*.csv")), queries


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--queries", type=Path, required=True, help="a folder with an .sql file for each query")
    options = parser.parse_args()
    return compare("TPC-DS", options, *suite(options))


if __name__ == "__main__":
    sys.exit(main())
