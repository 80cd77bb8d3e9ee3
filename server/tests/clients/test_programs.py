"""Runs the checks that are written in other languages, or need other packages."""

import os
import subprocess
from pathlib import Path

HERE = Path(__file__).parent


def test_jdbc():
    flags = ["-ea", "-Duser.timezone=Asia/Kolkata", "-cp", "/usr/share/java/postgresql.jar"]
    subprocess.run(["java", *flags, HERE / "Jdbc.java"], check=True)


def test_node():
    modules = Path(os.environ["COVEY_CLIENTS"]) / "node_modules"
    subprocess.run(["node", HERE / "node.js"], env={**os.environ, "NODE_PATH": str(modules)}, check=True)


def test_superset(tmp_path):
    python = Path(os.environ["COVEY_CLIENTS"]) / "superset/bin/python"
    subprocess.run([python, HERE / "browse_superset.py"], cwd=tmp_path, check=True)


def test_console(tmp_path):
    python = Path(os.environ["COVEY_CLIENTS"]) / "superset/bin/python"
    subprocess.run([python, HERE / "browse_console.py"], cwd=tmp_path, check=True)
