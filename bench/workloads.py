"""Measures a node that is short of memory, a high priority beside a low one, and many sessions over a long time."""

import argparse
import random
import statistics
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg

from engines import timed
from servers import cluster

LIMIT_BYTES = 512_000_000
STRING_COUNT = 15_000_000
TOO_LARGE = {
    "A group": "SELECT count(*) FROM (SELECT note FROM strings GROUP BY note) groups",
    "A self-join": "SELECT count(*) FROM strings a JOIN strings b USING (note)",
    "A window sort": "SELECT max(n) FROM (SELECT row_number() OVER (ORDER BY note) n FROM strings) numbered",
    "A window total": "SELECT max(n) FROM (SELECT count(note) OVER () n FROM strings) totalled",
}
HEAVY = "SELECT note, count(*) FROM facts GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10"
BRIEF = "SELECT kind, count(*), sum(id) FROM facts WHERE id <= {} GROUP BY 1"
BRIEF_MILLISECONDS = 20
SESSION_COUNT, BUSY_COUNT = 500, 50
SHOP = """CREATE TABLE sales AS SELECT g AS id, g % 50 AS kind, 0 AS amount FROM generate_series(1, 200000) g;
    CREATE TABLE kinds AS SELECT g AS kind, 'kind ' || g AS name FROM generate_series(0, 49) g;
    CREATE TABLE visits (session int, at timestamptz)"""
# Each with its weight. The table keeps its size: a session replaces or changes its own rows.
MIXED = {
    "SELECT amount FROM sales WHERE id = %(id)s": 8,
    "SELECT kind, count(*), sum(amount) FROM sales WHERE id < %(id)s GROUP BY 1": 4,
    "SELECT name, sum(amount) FROM sales JOIN kinds USING (kind) WHERE id > %(id)s GROUP BY 1 ORDER BY 2 LIMIT 5": 2,
    "UPDATE sales SET amount = amount + 1 WHERE id = %(id)s": 2,
    "INSERT INTO visits VALUES (%(session)s, now())": 3,
    "DELETE FROM visits WHERE session = %(session)s": 1,
}


def memory(options: argparse.Namespace) -> bool:
    with cluster(options.covey, options.work, [["--memory-limit", str(LIMIT_BYTES)]]) as (node,):
        node.execute(
            f"CREATE TABLE strings AS SELECT g AS id, md5(g::text) AS note FROM generate_series(1, {STRING_COUNT}) g"
        )
        print(f"The load: the peak is {node.peak_bytes() / LIMIT_BYTES:.2f}x the limit", flush=True)
        counts = []
        for name, query in TOO_LARGE.items():
            seconds = timed(lambda own: counts.append(node.execute(own)), query) / 1000
            print(f"{name}: {seconds:.1f} s; the peak so far is {node.peak_bytes() / LIMIT_BYTES:.2f}x", flush=True)
        return counts == [STRING_COUNT] * len(TOO_LARGE)


@contextmanager
def repeating(works: list[Callable[[], object]]) -> Iterator[None]:
    """Each is done again and again, on a thread of its own."""
    stop = threading.Event()

    def repeat(work: Callable[[], object]) -> None:
        while not stop.is_set():
            work()

    with ThreadPoolExecutor(len(works)) as threads:
        running = [threads.submit(repeat, work) for work in works]
        try:
            yield
        finally:
            stop.set()
        for each in running:
            each.result()


def priority(options: argparse.Namespace) -> bool:
    with cluster(options.covey, options.work, [[]] * options.nodes) as nodes, nodes[0].connect() as session:
        rows = "SELECT g AS id, g % 100 AS kind, md5(g::text) AS note FROM generate_series(1, 3000000) g"
        session.execute(f"CREATE TABLE facts AS {rows}".encode())
        session.execute("CREATE RESOURCE POOL low PRIORITY -10; CREATE RESOURCE POOL high PRIORITY 10")
        session.execute("SET RESOURCE_POOL = high")

        def times(row_count: int, run_count: int) -> list[float]:
            return [timed(session.execute, BRIEF.format(row_count).encode()) for _ in range(run_count)]

        sizes = range(250_000, 3_000_001, 250_000)
        size = min(sizes, key=lambda own: abs(statistics.median(times(own, 9)) - BRIEF_MILLISECONDS))
        idle = statistics.quantiles(times(size, 300), n=20)[-1]
        with repeating([lambda: nodes[0].execute(f"SET RESOURCE_POOL = low; {HEAVY}")] * 8):
            time.sleep(2)
            loaded = statistics.quantiles(times(size, 300), n=20)[-1]
        print(
            f"The 95th percentile is {idle:.1f} ms idle, and {loaded:.1f} ms beside 8 heavy queries: {loaded / idle:.2f}x"
        )
        return True


def soak(options: argparse.Namespace) -> bool:
    with (
        cluster(options.covey, options.work, [["--memory-limit", "2GB"]] * options.nodes) as nodes,
        ExitStack() as stack,
    ):
        nodes[0].execute(SHOP)
        # History and dropped files grow until they expire, which by default takes longer than this run.
        nodes[0].execute(
            "ALTER DATABASE DEFAULT SET HistoryRetentionTime = 60, AdvanceAHMInterval = 20, DelayForDeletes = 60"
        )
        sessions = [stack.enter_context(nodes[n % len(nodes)].connect()) for n in range(SESSION_COUNT)]
        outcomes = [Counter[str]() for _ in range(BUSY_COUNT)]

        def work_of(number: int) -> Callable[[], None]:
            chance = random.Random(number)

            def work() -> None:
                (statement,) = chance.choices(list(MIXED), list(MIXED.values()))
                try:
                    sessions[number].execute(
                        statement.encode(), {"id": chance.randrange(1, 200_001), "session": number}
                    )
                    outcomes[number][statement.split()[0]] += 1
                except psycopg.Error as error:
                    outcomes[number][f"error: {error}"] += 1

            return work

        print("Minute  Statements  Resident MB  Open files  Containers")
        with repeating([work_of(number) for number in range(BUSY_COUNT)]):
            for minute in range(1, options.minutes + 1):
                time.sleep(60)
                resident = sum(node.resident_bytes() for node in nodes) / 1e6
                files = sum(node.open_file_count() for node in nodes)
                containers = nodes[0].execute("SELECT count(DISTINCT storage_id) FROM storage_containers")
                print(
                    f"{minute:6} {sum(own.total() for own in outcomes):11} {resident:12.0f} {files:11} {containers!s:>11}",
                    flush=True,
                )
        total = sum(outcomes, Counter[str]())
        print(dict(total))
        are_alive = all(session.execute("SELECT 1").fetchall() == [(1,)] for session in sessions)
        has_every_update = nodes[0].execute("SELECT sum(amount) FROM sales") == total["UPDATE"]
        return are_alive and has_every_update and not any(outcome.startswith("error") for outcome in total)


def main() -> int:
    parts = {"memory": memory, "priority": priority, "soak": soak}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--covey", type=Path, required=True, help="the covey binary")
    parser.add_argument("--work", type=Path, required=True, help="a folder for the databases")
    parser.add_argument("--parts", nargs="+", choices=list(parts), default=list(parts), help="(default: all)")
    parser.add_argument("--nodes", type=int, default=3, help="for priority and soak (default: 3)")
    parser.add_argument("--minutes", type=int, default=20, help="the length of the soak (default: 20)")
    options = parser.parse_args()
    failed = [name for name in options.parts if not parts[name](options)]
    print(f"WRONG ANSWERS OR ERRORS in {', '.join(failed)}" if failed else "Every answer is right.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
