import asyncio
import io
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import asyncpg

VALUES = {
    "bool": True,
    "int2": -3,
    "int4": 70_000,
    "int8": 2**40,
    "float4": 0.5,
    "float8": -0.25,
    "numeric(10, 3)": Decimal("-12345.670"),
    "numeric": Decimal("1234567890123456789012345.678901234567890123456789"),
    "varchar(5)": "é'",
    "char(3)": "ab ",
    "bytea": b"\x00\xff",
    "date": date(1969, 7, 20),
    "time": time(1, 2, 3, 4),
    "timestamp": datetime(1969, 12, 31, 23, 59, 59, 5),
    "timestamptz": datetime(2024, 3, 10, 7, 30, tzinfo=UTC),
    "interval": timedelta(days=3, microseconds=7),
    "uuid": UUID(int=77),
    "json": '{"a":  1}',
    "jsonb": '{"a": 1}',
    "int8[]": [[1, None], [3, 4]],
    "numeric[]": [Decimal("1.50")],
    "date[]": [date(2000, 1, 1)],
}
ROW = tuple(VALUES.values())


def test_parameters_and_copy_of_each_type():
    async def check():
        connection = await asyncpg.connect()
        await connection.execute(f"CREATE TABLE t ({', '.join(f'c{n} {name}' for n, name in enumerate(VALUES))})")
        markers = ", ".join(f"${place + 1}" for place in range(len(ROW)))
        await connection.executemany(f"INSERT INTO t VALUES ({markers})", [ROW] * 2)
        await connection.copy_records_to_table("t", records=[ROW])
        data = io.BytesIO()
        await connection.copy_from_table("t", output=data, format="csv")
        await connection.copy_to_table("t", source=io.BytesIO(data.getvalue()), format="csv")
        assert [tuple(row) for row in await connection.fetch("SELECT * FROM t")] == [ROW] * 6

        statement = await connection.prepare("SELECT c0 FROM t LIMIT $1 OFFSET $2")
        assert [parameter.name for parameter in statement.get_parameters()] == ["int8", "int8"]
        await connection.close()

    asyncio.run(check())


def test_a_pool_and_a_cursor():
    async def check():
        async with asyncpg.create_pool(min_size=1, max_size=2) as pool:

            async def total(last):
                async with pool.acquire() as connection, connection.transaction():
                    assert await connection.fetchval("SHOW application_name") == ""
                    await connection.execute("SET application_name = dirty")
                    rows = connection.cursor("SELECT generate_series(1, $1::int)", last, prefetch=4)
                    return sum([row[0] async for row in rows])

            assert await asyncio.gather(*map(total, [12, 13, 100])) == [78, 91, 5050]

    asyncio.run(check())
