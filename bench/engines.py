"""What the benchmarks ask of a database, and covey behind that interface."""

import os
import re
import statistics
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Self

import psycopg
from psycopg import sql
from psycopg.types.numeric import Int8

from servers import peak_resident_bytes, s3_settings, wait_for_depots

Row = tuple[object, ...]

READ_BYTES = 1 << 20


def timed(work: Callable[..., object], *args: object) -> float:
    """In milliseconds."""
    started = time.perf_counter()
    work(*args)
    return (time.perf_counter() - started) * 1000


class Engine(ABC):
    @abstractmethod
    def load(self, schema: str, files: Sequence[Path]) -> None:
        """Each file is CSV with a header, and is named for its table."""

    @abstractmethod
    def query(self, text: str) -> list[Row]: ...

    @abstractmethod
    def prepare(self, text: str) -> Callable[[int], object]:
        """The query has one parameter, $1."""

    @abstractmethod
    def stored_bytes(self) -> int: ...

    def process_ids(self) -> Iterable[int]:
        return [os.getpid()]

    def answer(self, text: str) -> list[Row] | None:
        """`None` is for a peer that may fail a query without ending the benchmark."""
        return self.query(text)

    def milliseconds(self, text: str) -> float:
        return timed(self.query, text)

    def lookup_milliseconds(self, text: str, keys: Sequence[int]) -> float:
        look_up = self.prepare(text)
        return statistics.median(timed(look_up, key) for key in keys)

    def peak_bytes(self) -> int:
        """The most that has been resident, summed over its processes."""
        return sum(map(peak_resident_bytes, self.process_ids()))


class Covey(Engine):
    """A cluster that `covey local` runs, reached over the wire."""

    def __init__(self, binary: Path, folder: Path, node_count: int, s3_port: int | None = None) -> None:
        self.name = "1 node" if node_count == 1 else f"{node_count} nodes"
        storage, settings = ("s3://bucket/tpch", s3_settings(s3_port)) if s3_port else (str(folder / "data"), {})
        self.storage = Path(storage)
        flags = ["--nodes", str(node_count), "--port", "0", "--nodes-dir", str(folder), "--storage", storage]
        self.process = subprocess.Popen(
            [str(binary), "local", *flags], stdout=subprocess.PIPE, text=True, env={**os.environ, **settings}
        )
        ports = (match[1] for line in self.process.stdout or [] if (match := re.search(r"psql .* -p (\d+)", line)))
        self.connection = psycopg.connect(
            host="127.0.0.1",
            port=next(ports),
            user="dbadmin",
            dbname="covey",
            autocommit=True,
            prepare_threshold=sys.maxsize,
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
        wait_for_depots(self.connection)

    def query(self, text: str) -> list[Row]:
        return self.connection.execute(text.encode()).fetchall()

    def prepare(self, text: str) -> Callable[[int], object]:
        cursor = psycopg.RawCursor(self.connection)
        return lambda key: cursor.execute(text.encode(), [Int8(key)], prepare=True).fetchall()

    def stored_bytes(self) -> int:
        return sum(file.stat().st_size for file in self.storage.rglob("*") if file.is_file())

    def process_ids(self) -> Iterable[int]:
        threads = Path(f"/proc/{self.process.pid}/task").iterdir()
        return [int(child) for thread in threads for child in (thread / "children").read_text().split()]
