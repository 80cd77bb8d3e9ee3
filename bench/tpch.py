"""TPC-H's data and queries."""

import random
import subprocess
import tempfile
from pathlib import Path

from compare import Suite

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


def suite(work: Path, scale: float, binary: Path) -> Suite:
    # Of each 32 numbers, the first 8 are orders' keys.
    keys = [32 * group + 1 for group in random.Random(1).choices(range(int(187_500 * scale)), k=500)]
    lookup = ("SELECT l_partkey, l_quantity, l_shipdate FROM lineitem WHERE l_orderkey = $1", keys)
    return Suite(f"TPC-H SF{scale:g}", SCHEMA.read_text(), generate(work, scale), list_queries(binary, scale), lookup)
