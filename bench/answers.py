"""Says whether two engines gave the same answer."""

import math
import re
from collections.abc import Sequence
from decimal import Decimal

from engines import Engine, Row

# DuckDB divides decimals in double precision.
RELATIVE_TOLERANCE = 1e-12


def same_value(ours: object, theirs: object) -> bool:
    if isinstance(ours, Decimal) and isinstance(theirs, float) and Decimal(f"{theirs:.2f}") == Decimal(repr(theirs)):
        # It also rounds such a quotient in binary, where a half may go down.
        return ours - Decimal(repr(theirs)) in (0, Decimal("0.01")) or math.isclose(
            ours, theirs, rel_tol=RELATIVE_TOLERANCE
        )
    if (
        isinstance(ours, Decimal | float)
        and isinstance(theirs, Decimal | float)
        and float in (type(ours), type(theirs))
    ):
        return math.isclose(ours, theirs, rel_tol=RELATIVE_TOLERANCE)
    return ours == theirs


def same_rows(ours: Sequence[Row], theirs: Sequence[Row]) -> bool:
    return len(ours) == len(theirs) and all(
        len(a) == len(b) and all(map(same_value, a, b)) for a, b in zip(ours, theirs, strict=True)
    )


def sort_columns(duckdb: Engine, sql: str) -> list[int]:
    """The columns that the result is ordered by, or all of them if its keys are not plainly among them."""
    names = [str(name).lower() for name, *_ in duckdb.query(f"DESCRIBE {sql}")]
    clause = re.search(r"order\s+by\s([\w\s,]+);?\s*$", sql.lower())
    keys = [term.split()[0] for term in clause[1].split(",")] if clause else []
    return [names.index(key) for key in keys] if keys and set(keys) <= set(names) else list(range(len(names)))


def same_answer(ours: Sequence[Row], theirs: Sequence[Row], sql: str, duckdb: Engine) -> bool:
    """Rows that tie may come in any order."""
    if same_rows(ours, theirs):
        return True
    columns = sort_columns(duckdb, sql)
    keys = ([tuple(row[column] for column in columns) for row in rows] for rows in (ours, theirs))
    return same_rows(*keys) and same_rows(sorted(ours, key=repr), sorted(theirs, key=repr))
