"""Times a session's answer when another node is lost, and the CPU that a short query takes as nodes are added."""

import argparse
import signal
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from servers import Node, Proxy, cluster, free_port, wait_for_depots

SALES = """CREATE TABLE sale AS SELECT g AS id, g % 365 AS day, g % 12 AS region, (g % 1000)::numeric(8, 2) AS amount
    FROM generate_series(1, 300000) g"""
DASHBOARD = "SELECT region, count(*), sum(amount) FROM sale WHERE day >= 335 GROUP BY region ORDER BY region"
ROUNDS = 5
SESSIONS = 144
QUERIES_PER_SESSION = 30

LOSSES: dict[str, Callable[[Node, Proxy], None]] = {
    "killed": lambda node, _: node.process.kill(),
    "frozen": lambda node, _: node.process.send_signal(signal.SIGSTOP),
    "cut off": lambda _, link: link.is_open.clear(),
}


def start(stack: ExitStack, options: argparse.Namespace, flags_by_node: Sequence[Sequence[str]]) -> list[Node]:
    sharded = [["--shards", "3", *flags] for flags in flags_by_node]
    nodes = stack.enter_context(cluster(options.covey, options.work, sharded))
    with nodes[0].connect() as connection:
        connection.execute(SALES)
        wait_for_depots(connection)
    return nodes


def seconds_to_answer(options: argparse.Namespace, lose: Callable[[Node, Proxy], None]) -> float:
    link = Proxy(port := free_port())
    behind_link = ["--cluster-listen", f"127.0.0.1:{port}", "--advertise", f"127.0.0.1:{link.port}"]
    with ExitStack() as stack:
        nodes = start(stack, options, [[], [], behind_link])
        session = stack.enter_context(nodes[0].connect())
        expected, started = session.execute(DASHBOARD).fetchall(), time.perf_counter()
        lose(nodes[2], link)
        if session.execute(DASHBOARD).fetchall() != expected:
            raise RuntimeError("the answer changed")
        return time.perf_counter() - started


def cpu_milliseconds(nodes: Sequence[Node]) -> list[float]:
    """What each node spends, for each query of the cluster."""
    before = [node.cpu_seconds() for node in nodes]

    def drive(node: Node) -> float:
        return node.runs_per_second(DASHBOARD, SESSIONS // len(nodes), f"--transactions={QUERIES_PER_SESSION}")

    with ThreadPoolExecutor(len(nodes)) as pool:
        list(pool.map(drive, nodes))
    count = SESSIONS * QUERIES_PER_SESSION
    return [(node.cpu_seconds() - earlier) * 1000 / count for node, earlier in zip(nodes, before, strict=True)]


def as_nodes_are_added(options: argparse.Namespace) -> None:
    with ExitStack() as stack:
        clusters = [start(stack, options, [[]] * count) for count in (3, 6, 9)]
        rounds = [[cpu_milliseconds(nodes) for nodes in clusters] for _ in range(ROUNDS)]
    totals = [statistics.median(map(sum, runs)) for runs in zip(*rounds, strict=True)]
    for nodes, total, runs in zip(clusters, totals, zip(*rounds, strict=True), strict=True):
        busiest = max(max(run) / statistics.mean(run) for run in runs)
        print(f"{len(nodes)} nodes: {total:.2f} ms of CPU for a query, {total / totals[0]:.2f}x that of 3", end="; ")
        print(f"the busiest node did {busiest:.2f}x its share")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--covey", type=Path, required=True, help="the covey binary")
    parser.add_argument("--work", type=Path, required=True, help="a folder for the databases")
    options = parser.parse_args()
    for loss, lose in LOSSES.items():
        slowest = max(seconds_to_answer(options, lose) for _ in range(ROUNDS))
        print(f"With a node {loss}: the right answer within {slowest:.2f} s", flush=True)
    as_nodes_are_added(options)
    return 0


if __name__ == "__main__":
    sys.exit(main())
