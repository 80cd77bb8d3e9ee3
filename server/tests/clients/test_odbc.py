import os
from datetime import date, datetime, time
from decimal import Decimal

import pyodbc

ROW = (
    1,
    2**40,
    -0.25,
    Decimal("12.50"),
    "é'",
    b"\x00\xff",
    date(1969, 7, 20),
    time(1, 2, 3),
    datetime(2024, 1, 2, 3, 4),
)


def connect(options=""):
    names = {"Server": "PGHOST", "Port": "PGPORT", "Uid": "PGUSER", "Pwd": "PGPASSWORD", "Database": "PGDATABASE"}
    address = ";".join(f"{key}={os.environ[name]}" for key, name in names.items())
    return pyodbc.connect(f"Driver={{PostgreSQL Unicode}};{address};{options}")


def test_parameters_and_metadata():
    cursor = connect().cursor()
    columns = (
        "id int PRIMARY KEY, b bigint, f float8, n numeric(9, 2), s varchar(9), y bytea, d date, c time, t timestamp"
    )
    cursor.execute(f"CREATE TABLE t ({columns}); CREATE TABLE u (t_id int REFERENCES t)")
    cursor.executemany("INSERT INTO t VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", [ROW, (2, *[None] * 8)])
    cursor.commit()
    assert tuple(cursor.execute("SELECT * FROM t WHERE id = ?", 1).fetchone()) == ROW

    assert [row.table_name for row in cursor.tables(schema="public")] == ["t", "u"]
    described = [(row.column_name, row.type_name, row.column_size) for row in cursor.columns("t")]
    assert described[3:5] == [("n", "numeric", 9), ("s", "varchar", 9)]
    assert [row.column_name for row in cursor.primaryKeys("t")] == ["id"]
    assert [row.fkcolumn_name for row in cursor.foreignKeys(table="t")] == ["t_id"]
    assert [row.index_name for row in cursor.statistics("t")] == ["t_pkey"]


def test_rows_come_through_a_held_cursor():
    connection = connect("UseDeclareFetch=1;Fetch=4")
    cursor = connection.execute("SELECT generate_series(1, 13)")
    first = cursor.fetchmany(5)
    connection.execute('CREATE LOCAL TEMPORARY TABLE "#Tableau_1_Filter" ("X" int) ON COMMIT PRESERVE ROWS')
    connection.commit()
    assert [row[0] for row in first + cursor.fetchall()] == list(range(1, 14))
