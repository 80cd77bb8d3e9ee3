"""Runs TPC-H on three nodes with MinIO as communal storage, warm and cold, beside three with a local folder."""

import argparse
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from compare import print_cells, print_row
from engines import Covey
from servers import Proxy, minio
from tpch import SCHEMA, generate, list_queries

NODE_COUNT = 3
RUNS = 7
COLD_DELAY_SECONDS = 0.020


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--covey", type=Path, required=True, help="the covey binary")
    parser.add_argument("--work", type=Path, required=True, help="a folder for the generated data and the databases")
    parser.add_argument("--scale", type=float, default=1, help="TPC-H's scale factor (default: 1)")
    options = parser.parse_args()
    files, queries = generate(options.work, options.scale), list_queries(options.covey, options.scale)

    with tempfile.TemporaryDirectory(dir=options.work) as name, minio(Path(name) / "minio") as port:
        nodes_dir, all_times = Path(name) / "s3", []
        with (
            Covey(options.covey, Path(name) / "folder", NODE_COUNT) as local,
            Covey(options.covey, nodes_dir, NODE_COUNT, port) as remote,
        ):
            for engine in (local, remote):
                engine.load(SCHEMA.read_text(), files)
            for sql in queries:
                if remote.query(sql) != local.query(sql):
                    raise RuntimeError(f"the answers differ: {sql}")
                runs = [[engine.milliseconds(sql) for engine in (local, remote)] for _ in range(RUNS)]
                all_times.append([statistics.median(times) for times in zip(*runs, strict=True)])

        # New processes have nothing in memory, so these queries read the depots or the store.
        proxy = Proxy(port)
        with Covey(options.covey, nodes_dir, NODE_COUNT, proxy.port) as restarted:
            for sql in queries:
                restarted.query(sql)
        print(f"Reads of containers from the store, with warm depots: {len(proxy.container_reads)}\n")

        print_cells("Query", ["Folder, ms", "Warm, ms", "Cold, ms"])
        for number, (sql, times) in enumerate(zip(queries, all_times, strict=True), start=1):
            shutil.rmtree(nodes_dir)
            with Covey(options.covey, nodes_dir, NODE_COUNT, proxy.port) as cold:
                proxy.request_delay_seconds = COLD_DELAY_SECONDS
                times.append(cold.milliseconds(sql))
                proxy.request_delay_seconds = 0
            print_row(f"Q{number}", times)
        print_row("Geomean", [statistics.geometric_mean(times) for times in zip(*all_times, strict=True)])
        print_row("Total", [sum(times) for times in zip(*all_times, strict=True)])
    return 0


if __name__ == "__main__":
    sys.exit(main())
