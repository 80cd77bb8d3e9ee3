"""The databases that are compared, behind one interface. Each runs with its default settings."""

import os
import re
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol, Self

import duckdb
import psycopg
from psycopg import sql

from servers import s3_settings

Row = tuple[object, ...]

READ_BYTES = 1 << 20
WARMING_SECONDS = 1800


class Engine(Protocol):
    name: str

    def load(self, schema: str, files: Sequence[Path]) -> None:
        """Each file is CSV with a header, and is named for its table."""

    def query(self, text: str) -> list[Row]: ...


class DuckDB:
    """In this process, on its own storage."""

    name = "DuckDB"

    def __init__(self, path: Path) -> None:
        self.connection = duckdb.connect(path)
        # These give its answers PostgreSQL's meaning.
        self.connection.execute("SET integer_division = true; SET default_null_order = 'postgres'")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    def load(self, schema: str, files: Sequence[Path]) -> None:
        self.connection.execute(schema)
        for file in files:
            self.connection.execute(f'COPY "{file.stem}" FROM ? (FORMAT csv, HEADER)', [str(file)])
        self.connection.execute("CHECKPOINT")

    def query(self, text: str) -> list[Row]:
        return self.connection.execute(text).fetchall()


class Covey:
    """A cluster that `covey local` runs, reached over the wire."""

    def __init__(self, binary: Path, folder: Path, node_count: int, s3_port: int | None = None) -> None:
        self.name = "1 node" if node_count == 1 else f"{node_count} nodes"
        storage, settings = ("s3://bucket/tpch", s3_settings(s3_port)) if s3_port else (str(folder / "data"), {})
        flags = ["--nodes", str(node_count), "--port", "0", "--nodes-dir", str(folder), "--storage", storage]
        self.process = subprocess.Popen(
            [str(binary), "local", *flags], stdout=subprocess.PIPE, text=True, env={**os.environ, **settings}
        )
        ports = (match[1] for line in self.process.stdout or [] if (match := re.search(r"psql .* -p (\d+)", line)))
        self.connection = psycopg.connect(
            host="127.0.0.1", port=next(ports), user="dbadmin", dbname="covey", autocommit=True, prepare_threshold=None
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()
        self.process.terminate()
        self.process.wait()

    def load(self, schema: str, files: Sequence[Path]) -> None:
        """Returns once every subscriber's depot is warm."""
        self.connection.execute(schema.encode())
        for file in files:
            statement = sql.SQL("COPY {} FROM STDIN (FORMAT csv, HEADER)").format(sql.Identifier(file.stem))
            with self.connection.cursor().copy(statement) as copy, file.open("rb") as data:
                while block := data.read(READ_BYTES):
                    copy.write(block)
        self.wait_for_depots()

    def wait_for_depots(self) -> None:
        deadline = time.monotonic() + WARMING_SECONDS
        cold = (
            "SELECT node_name, storage_id FROM storage_containers EXCEPT SELECT node_name, storage_id FROM depot_files"
        )
        while self.query(cold):
            if time.monotonic() > deadline:
                raise TimeoutError("the depots did not fill")
            time.sleep(0.1)

    def query(self, text: str) -> list[Row]:
        return self.connection.execute(text.encode()).fetchall()
