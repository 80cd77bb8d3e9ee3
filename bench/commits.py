"""Times small commits on covey beside PostgreSQL, and as covey's log and catalog grow."""

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from servers import covey, postgresql

TABLE = "CREATE TABLE event (id int, kind int, note text)"
INSERT = "\\set id random(1, 1000000000)\nINSERT INTO event VALUES (:id, :client_id, 'a short note');\n"
ROUNDS = 5
# With a container in each, a table has this many that no mergeout can join.
MANY_SHARDS = 1000


def durable_file_milliseconds(folder: Path, count: int = 2000) -> float:
    """The mean time to write a small file, sync it, name it and sync its folder."""
    folder = Path(tempfile.mkdtemp(dir=folder))
    handle = os.open(folder, os.O_RDONLY)
    started = time.perf_counter()
    for number in range(count):
        file = os.open(folder / "new", os.O_WRONLY | os.O_CREAT)
        os.write(file, bytes(1000))
        os.fsync(file)
        os.close(file)
        os.rename(folder / "new", folder / str(number))
        os.fsync(handle)
    os.close(handle)
    return (time.perf_counter() - started) * 1000 / count


def beside_postgresql(binary: Path, folder: Path) -> None:
    with postgresql(folder / "postgresql") as theirs, covey(binary, folder / "rates") as ours:
        for server in (theirs, ours):
            server.execute(TABLE)
        rounds = [
            [server.runs_per_second(INSERT, clients, "--time=5") for clients in (16, 1) for server in (theirs, ours)]
            + [durable_file_milliseconds(folder)]
            for _ in range(ROUNDS)
        ]
    their_rate, our_rate, their_single, our_single, floor = map(statistics.median, zip(*rounds, strict=True))
    print(f"16 clients: PostgreSQL {their_rate:.0f}/s, covey {our_rate:.0f}/s, ratio {our_rate / their_rate:.2f}")
    print(f"1 client: PostgreSQL {1000 / their_single:.3f} ms, covey {1000 / our_single:.3f} ms")
    print(f"One durable file: {floor:.3f} ms; covey's insert takes {1000 / our_single / floor:.2f}x that", flush=True)


def opening_seconds(binary: Path, folder: Path, *flags: str) -> float:
    started = time.perf_counter()
    with covey(binary, folder, *flags) as server:
        server.execute("SELECT count(*) FROM event")
        return time.perf_counter() - started


def as_the_log_grows(binary: Path, folder: Path) -> None:
    with covey(binary, folder) as server:
        server.execute(TABLE)
        server.runs_per_second(INSERT, 1, "--transactions=100000")
    print(f"From start to first answer after 100,000 commits: {opening_seconds(binary, folder):.2f} s", flush=True)


def as_the_catalog_grows(binary: Path, folder: Path) -> None:
    """The timed inserts go to an unsegmented table, so that they add no containers to speak of."""
    flags, table_count = ["--shards", str(MANY_SHARDS), "--depot-size", "0"], 0
    with covey(binary, folder, *flags) as server:
        server.execute(f"{TABLE} UNSEGMENTED ALL NODES")
        for wanted in (0, 10_000, 100_000):
            while table_count * MANY_SHARDS < wanted:
                table_count += 1
                server.execute(f"CREATE TABLE t{table_count} AS SELECT generate_series(1, 30 * {MANY_SHARDS}) AS id")
            count = server.execute("SELECT count(*) FROM storage_containers")
            rate = statistics.median(server.runs_per_second(INSERT, 1, "--time=5") for _ in range(ROUNDS))
            ratio = 1000 / rate / durable_file_milliseconds(folder)
            print(f"With {count} containers: {1000 / rate:.3f} ms, {ratio:.2f}x one durable file", flush=True)
    print(f"From start to first answer with those containers: {opening_seconds(binary, folder, *flags):.2f} s")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--covey", type=Path, required=True, help="the covey binary")
    options = parser.parse_known_args()[0]
    # PostgreSQL's own user must reach it, and all must be on one disk.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        folder = Path(name)
        folder.chmod(0o755)
        beside_postgresql(options.covey, folder)
        as_the_log_grows(options.covey, folder / "log")
        as_the_catalog_grows(options.covey, folder / "catalog")
    return 0


if __name__ == "__main__":
    sys.exit(main())
