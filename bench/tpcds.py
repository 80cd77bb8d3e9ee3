"""TPC-DS's data. Its queries are the user's to bring."""

import subprocess
import tempfile
from pathlib import Path

import duckdb

from compare import Suite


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


def suite(work: Path, scale: float, query_folder: Path) -> Suite:
    folder, queries = generate(work, scale), [file.read_text() for file in sorted(query_folder.glob("*.sql"))]
    return Suite(f"TPC-DS SF{scale:g}", (folder / "schema.sql").read_text(), sorted(folder.glob("*.csv")), queries)
