"""Servers on loopback ports: covey's nodes, PostgreSQL, MinIO, and a proxy that delays or cuts what passes."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

import psycopg

MINIO_KEY = "covey-bench-key"
WARMING_SECONDS = 1800


def program(name: str) -> Path:
    """One of PostgreSQL's."""
    return max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))


def peak_resident_bytes(pid: int) -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@dataclass
class Server:
    port: int
    user: str
    database: str

    def connect(self) -> psycopg.Connection:
        return psycopg.connect(host="127.0.0.1", port=self.port, user=self.user, dbname=self.database, autocommit=True)

    def execute(self, text: str) -> object:
        """Gives the first value of the result, if there is one."""
        with self.connect() as connection:
            cursor = connection.execute(text.encode())
            return cursor.fetchall()[0][0] if cursor.description else None

    def command(self, name: str, *flags: str) -> list[str]:
        """Points one of PostgreSQL's client programs at this server."""
        return [str(program(name)), *flags, "-h", "127.0.0.1", "-p", str(self.port), "-U", self.user, self.database]

    def runs_per_second(self, script: str, clients: int, *length: str) -> float:
        command = self.command("pgbench", "--no-vacuum", "--file=-", f"--client={clients}", *length)
        report = subprocess.run(command, input=script, text=True, check=True, capture_output=True).stdout
        return float(re.findall(r"tps = ([\d.]+)", report)[0])


@dataclass
class Node(Server):
    process: subprocess.Popen[str]

    def cpu_seconds(self) -> float:
        user, system = Path(f"/proc/{self.process.pid}/stat").read_text().split()[13:15]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def peak_bytes(self) -> int:
        return peak_resident_bytes(self.process.pid)

    def resident_bytes(self) -> int:
        return int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    def open_file_count(self) -> int:
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))


@contextmanager
def covey(binary: Path, folder: Path, *flags: str, name: str = "node") -> Iterator[Node]:
    """One node, which is killed at the end. Those with one folder are a cluster."""
    places = ["--storage", str(folder / "communal"), "--node-dir", str(folder / name), "--listen", "127.0.0.1:0"]
    command, settings = [str(binary), "serve", *places, *flags], {**os.environ, "COVEY_LOG": "covey=error"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=settings) as process:
        try:
            yield Node(int(next(iter(process.stdout or [])).rsplit(":", 1)[1]), "dbadmin", "covey", process)
        finally:
            process.kill()


@contextmanager
def cluster(binary: Path, work: Path, flags_by_node: Sequence[Sequence[str]]) -> Iterator[list[Node]]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=work)))
        nodes = [
            stack.enter_context(covey(binary, folder, *flags, name=str(number)))
            for number, flags in enumerate(flags_by_node)
        ]
        nodes[0].execute("SELECT rebalance_shards()")
        yield nodes


def wait_for_depots(connection: psycopg.Connection) -> None:
    deadline = time.monotonic() + WARMING_SECONDS
    cold = "SELECT node_name, storage_id FROM storage_containers EXCEPT SELECT node_name, storage_id FROM depot_files"
    while connection.execute(cold).fetchall():
        if time.monotonic() > deadline:
            raise TimeoutError("the depots did not fill")
        time.sleep(0.1)


@contextmanager
def postgresql(folder: Path) -> Iterator[Server]:
    """With its default settings, which include fsync. It refuses to run as root."""
    owner = "postgres" if os.geteuid() == 0 else None
    folder.mkdir()
    if owner:
        shutil.chown(folder, owner)
    port = free_port()

    def run(name: str, *flags: str) -> None:
        subprocess.run([program(name), "-D", "data", *flags], cwd=folder, user=owner, check=True, capture_output=True)

    run("initdb", "--username=postgres", "--auth=trust")
    run("pg_ctl", "start", "--wait", "--log=log", "-o", f"-p {port} -c unix_socket_directories=")
    try:
        yield Server(port, "postgres", "postgres")
    finally:
        run("pg_ctl", "stop", "--mode=immediate")


def s3_settings(port: int) -> dict[str, str]:
    endpoint = f"http://127.0.0.1:{port}"
    return {"AWS_ENDPOINT_URL": endpoint, "AWS_ACCESS_KEY_ID": MINIO_KEY, "AWS_SECRET_ACCESS_KEY": MINIO_KEY}


def is_healthy(port: int) -> bool:
    with suppress(OSError):
        connection = HTTPConnection("127.0.0.1", port)
        connection.request("GET", "/minio/health/cluster")
        return connection.getresponse().status == 200
    return False


@contextmanager
def minio(folder: Path) -> Iterator[int]:
    """Gives its port. It has a bucket named `bucket`."""
    (folder / "data/bucket").mkdir(parents=True)
    port, keys = free_port(), {"MINIO_ROOT_USER": MINIO_KEY, "MINIO_ROOT_PASSWORD": MINIO_KEY}
    command = ["minio", "server", "data", "--quiet", "--certs-dir", "certs", "--address", f"127.0.0.1:{port}"]
    settings = {**os.environ, **keys, "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    with subprocess.Popen(command, cwd=folder, env=settings, stdout=subprocess.DEVNULL) as process:
        try:
            while not is_healthy(port):
                if process.poll() is not None:
                    raise RuntimeError("minio stopped as it started")
                time.sleep(0.05)
            yield port
        finally:
            process.kill()


class Proxy:
    def __init__(self, target_port: int) -> None:
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self.listener.getsockname()[1]
        self.request_delay_seconds = 0.0
        self.container_reads: list[bytes] = []
        # While it is clear, bytes are held and connections stay open.
        self.is_open = threading.Event()
        self.is_open.set()
        threading.Thread(target=self.accept, args=[target_port], daemon=True).start()

    def accept(self, target_port: int) -> None:
        while True:
            client = self.listener.accept()[0]
            with suppress(OSError):
                server = socket.create_connection(("127.0.0.1", target_port))
                for ends in ((client, server), (server, client)):
                    threading.Thread(target=self.relay, args=ends, daemon=True).start()

    def relay(self, source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 20):
                self.is_open.wait()
                if request := re.match(rb"[A-Z]+ \S+(?= HTTP/1\.1\r)", data):
                    time.sleep(self.request_delay_seconds)
                    self.container_reads += re.findall(rb"^GET .*\.parquet", request[0])
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
