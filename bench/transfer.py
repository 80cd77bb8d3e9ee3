"""Times psql's \\copy of TPC-H's lineitem on covey and on PostgreSQL, and watches memory as a large result streams."""

import argparse
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from servers import Node, Server, covey, postgresql
from tpch import SCHEMA, generate

ROUNDS = 3
STREAMED_ROWS = 60_000_000


def psql_seconds(server: Server, command: str, file: Path, mode: str) -> float:
    with file.open(mode) as data:
        stdin, stdout = (data, None) if mode == "rb" else (None, data)
        started = time.perf_counter()
        subprocess.run(server.command("psql", "-Xqc", command), stdin=stdin, stdout=stdout, check=True)
    return time.perf_counter() - started


def round_trip_seconds(server: Server, source: Path, copy: Path) -> tuple[float, float]:
    server.execute("TRUNCATE lineitem")
    inward = psql_seconds(server, "\\copy lineitem FROM pstdin CSV HEADER", source, "rb")
    # Neither one's work in the background should slow what follows.
    upkeep = (
        ["SELECT do_tm_task('mergeout')"] if isinstance(server, Node) else ["VACUUM ANALYZE lineitem", "CHECKPOINT"]
    )
    for statement in upkeep:
        server.execute(statement)
    return inward, psql_seconds(server, "\\copy lineitem TO pstdout CSV HEADER", copy, "wb")


def beside_postgresql(binary: Path, folder: Path, source: Path) -> None:
    with covey(binary, folder / "copy") as ours, postgresql(folder / "peer") as peer:
        copies = {"covey.csv": ours, "peer.csv": peer}
        for server in copies.values():
            server.execute(SCHEMA.read_text())
        rounds = [
            [round_trip_seconds(each, source, folder / name) for name, each in copies.items()] for _ in range(ROUNDS)
        ]
    if len({(folder / name).stat().st_size for name in copies}) > 1:
        raise RuntimeError("the two copies differ in size")
    for place, direction in enumerate(["in", "out"]):
        own, theirs = (statistics.median(each[server][place] for each in rounds) for server in range(2))
        print(f"\\copy {direction}: covey {own:.1f} s, PostgreSQL {theirs:.1f} s, {own / theirs:.2f}x", flush=True)


def megabytes(node: Node) -> int:
    return int(re.findall(r"RssAnon:\s+(\d+)", Path(f"/proc/{node.process.pid}/status").read_text())[0]) >> 10


def memory_while_streaming(binary: Path, folder: Path) -> None:
    with covey(binary, folder) as node:
        rows = f"SELECT g AS id, g % 1000 AS kind, md5(g::text) AS note FROM generate_series(1, {STREAMED_ROWS}) g"
        node.execute(f"CREATE TABLE big AS {rows}")
        node.execute("SELECT do_tm_task('mergeout')")
    # A new process holds nothing from the load.
    with covey(binary, folder) as node, node.connect() as connection:
        samples = [megabytes(node)]
        for count, _ in enumerate(connection.cursor().stream("SELECT * FROM big", size=10_000), start=1):
            if count % (STREAMED_ROWS // 10) == 0:
                samples.append(megabytes(node))
    print(f"SELECT * of {count:,} rows; the node's MB before, and after each tenth: {samples}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--covey", type=Path, required=True, help="the covey binary")
    parser.add_argument("--work", type=Path, required=True, help="a folder for the generated data")
    options = parser.parse_args()
    source = next(file for file in generate(options.work, 1) if file.stem == "lineitem")
    with tempfile.TemporaryDirectory() as name:
        # PostgreSQL may run as another user.
        Path(name).chmod(0o755)
        beside_postgresql(options.covey, Path(name), source)
        memory_while_streaming(options.covey, Path(name) / "stream")


if __name__ == "__main__":
    main()
