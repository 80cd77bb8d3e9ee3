"""The databases that covey is compared with. Their settings are the defaults, but for those that change a meaning."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.managers import BaseManager
from pathlib import Path

import duckdb

from engines import Engine, Row

CLICKHOUSE_SETTINGS = """SET data_type_default_nullable = 1, join_use_nulls = 1, group_by_use_nulls = 1,
    aggregate_functions_null_for_empty = 1, prefer_column_name_to_alias = 1, cast_keep_nullable = 1,
    union_default_mode = 'DISTINCT', intersect_default_mode = 'DISTINCT', except_default_mode = 'DISTINCT',
    joined_subquery_requires_alias = 0"""
# A query that it plans badly must not stop the run, or the machine.
CLICKHOUSE_LIMITS = "SET max_execution_time = 20, max_memory_usage = 6000000000"


@contextmanager
def apart(peer: Callable[[Path], Engine], path: Path) -> Iterator[Engine]:
    """Runs it in a process of its own, so that its memory can be measured. Its times are taken within that."""

    class Manager(BaseManager):
        start_peer: Callable[[Path], Engine]

    Manager.register("start_peer", peer)
    with Manager() as manager:
        yield manager.start_peer(path)


class DuckDB(Engine):
    def __init__(self, path: Path) -> None:
        self.path, self.connection = path, duckdb.connect(path)
        self.connection.execute("SET integer_division = true; SET default_null_order = 'postgres'")

    def load(self, schema: str, files: Sequence[Path]) -> None:
        self.connection.execute(schema)
        for file in files:
            self.connection.execute(f'COPY "{file.stem}" FROM ? (FORMAT csv, HEADER)', [str(file)])
        self.connection.execute("CHECKPOINT")

    def query(self, text: str) -> list[Row]:
        return self.connection.execute(text).fetchall()

    def prepare(self, text: str) -> Callable[[int], object]:
        self.connection.execute(f"PREPARE lookup AS {text}")
        return lambda key: self.query(f"EXECUTE lookup({key})")

    def stored_bytes(self) -> int:
        return self.path.stat().st_size


class ClickHouse(Engine):
    def __init__(self, path: Path) -> None:
        # Its library is large, and would count in the other peer's memory.
        import chdb

        self.connection = chdb.connect(str(path))  # type: ignore[no-untyped-call]
        self.connection.query(CLICKHOUSE_SETTINGS)

    def load(self, schema: str, files: Sequence[Path]) -> None:
        for table in re.findall(r"CREATE TABLE[^;]*", schema):
            self.connection.query(f"{table} ENGINE = MergeTree ORDER BY tuple()")
        for file in files:
            rows = "SELECT * FROM file({path:String}, CSVWithNames)"
            self.connection.query(f'INSERT INTO "{file.stem}" {rows}', params={"path": str(file)})
            # Its merges would otherwise run while others are timed.
            self.connection.query(f'OPTIMIZE TABLE "{file.stem}" FINAL')
        self.connection.query(CLICKHOUSE_LIMITS)

    def query(self, text: str) -> list[Row]:
        columns = self.connection.query(text, "ArrowTable").columns
        return list(zip(*(column.to_pylist() for column in columns), strict=True))

    def answer(self, text: str) -> list[Row] | None:
        try:
            return self.query(text)
        except RuntimeError:
            return None

    def prepare(self, text: str) -> Callable[[int], object]:
        return lambda key: self.query(text.replace("$1", str(key)))

    def stored_bytes(self) -> int:
        return int(str(self.query("SELECT sum(bytes_on_disk) FROM system.parts WHERE active")[0][0]))
