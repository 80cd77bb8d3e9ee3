import threading
import time
from datetime import UTC, date, datetime, timedelta
from datetime import time as clock
from decimal import Decimal
from uuid import UUID

import psycopg
import pytest
from psycopg.types.json import Jsonb
from psycopg_pool import ConnectionPool

VALUES = {
    "bool": True,
    "int2": -3,
    "int4": 70_000,
    "int8": 2**40,
    "float8": -0.25,
    "numeric": Decimal("-12345.678"),
    "text": "é'\\",
    "bytea": b"\x00\xff",
    "date": date(1969, 7, 20),
    "time": clock(1, 2, 3, 4),
    "timestamp": datetime(1969, 12, 31, 23, 59, 59, 5),
    "timestamptz": datetime(2024, 3, 10, 7, 30, tzinfo=UTC),
    "interval": timedelta(days=3, microseconds=7),
    "uuid": UUID(int=77),
    "int4[]": [1, None, 3],
    "text[]": ["a,b", "NULL", ""],
}
TABLE = f"CREATE TABLE t ({', '.join(f'c{place} {name}' for place, name in enumerate(VALUES))})"
ROW = tuple(VALUES.values())


@pytest.fixture
def connection():
    with psycopg.connect(autocommit=True) as connection:
        yield connection


def test_parameters_of_each_type(connection):
    connection.execute(TABLE)
    for marker in ("%t", "%b"):
        markers = [marker] * (len(ROW) - 1) + ["%t"]
        connection.execute(f"INSERT INTO t VALUES ({', '.join(markers)})", ROW, prepare=True)
    for is_binary in (False, True):
        assert connection.execute("SELECT * FROM t", binary=is_binary).fetchall() == [ROW, ROW]
    assert connection.execute("SELECT %b -> 'a', %b + %b", [Jsonb({"a": [1]}), 1, 2**40]).fetchone() == ([1], 2**40 + 1)


def test_copy_in_each_format(connection):
    connection.execute(TABLE)
    cursor = connection.cursor()
    for form in ("text", "binary"):
        with cursor.copy(f"COPY t FROM STDIN (FORMAT {form})") as copy:
            copy.set_types(list(VALUES))
            copy.write_row(ROW)
            copy.write_row([None] * len(ROW))
        with cursor.copy(f"COPY (SELECT * FROM t ORDER BY c0) TO STDOUT (FORMAT {form})") as copy:
            copy.set_types(list(VALUES))
            assert list(copy.rows()) == [ROW, (None,) * len(ROW)]
        connection.execute("TRUNCATE t")


def test_a_pipeline_is_one_transaction(connection):
    connection.execute("CREATE TABLE t (id int)")
    with pytest.raises(psycopg.errors.DivisionByZero), connection.pipeline():
        connection.execute("INSERT INTO t VALUES (%s)", [1])
        connection.execute("SELECT 1 / %s", [0])
    connection.cursor().executemany("INSERT INTO t VALUES (%s)", [[number] for number in range(100)])
    assert connection.execute("SELECT count(*) FROM t").fetchone() == (100,)


def test_server_side_cursors(connection):
    with connection.transaction():
        cursor = connection.cursor("numbers", withhold=True, scrollable=True)
        cursor.execute("SELECT g FROM generate_series(1, %s) g ORDER BY g", [20_000])
        assert cursor.description[0].name == "g"
        assert cursor.fetchmany(2) == [(1,), (2,)]
    cursor.scroll(19_000)
    assert cursor.fetchone() == (19_003,)
    cursor.scroll(4, "absolute")
    assert len(cursor.fetchall()) == 19_996
    cursor.close()


def test_cancel_reaches_a_sleeping_statement(connection):
    def cancel_once_it_runs():
        with psycopg.connect(autocommit=True) as other:
            running = "SELECT FROM pg_stat_activity WHERE pid = %s AND state = 'active'"
            while not other.execute(running, [connection.info.backend_pid]).rowcount:
                time.sleep(0.01)
        connection.cancel_safe()

    threading.Thread(target=cancel_once_it_runs).start()
    with pytest.raises(psycopg.errors.QueryCanceled):
        connection.execute("SELECT pg_sleep(600)")
    assert connection.execute("SELECT 1").fetchone() == (1,)


def test_a_pool_resets_its_connections():
    def reset(connection):
        connection.execute("DISCARD ALL")

    with ConnectionPool(min_size=1, max_size=1, reset=reset, kwargs={"autocommit": True}) as pool:
        for _ in range(3):
            with pool.connection() as connection:
                assert connection.execute("SHOW application_name").fetchone() == ("",)
                connection.execute("SET application_name = dirty; CREATE TEMP TABLE t (id int); PREPARE p AS SELECT 1")
