"""Each test has a database of its own, on the server that the PG* settings name. They also pass on PostgreSQL."""

import subprocess

import pytest


@pytest.fixture
def psql():
    def run(*commands):
        flags = [part for command in commands for part in ("-c", command)]
        done = subprocess.run(
            ["psql", "-XAtq", "-v", "ON_ERROR_STOP=1", *flags], check=False, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run


@pytest.fixture(autouse=True)
def database(request, monkeypatch, psql):
    name = f"db_{request.node.name[5:55]}".lower()
    monkeypatch.setenv("PGDATABASE", "postgres")
    psql(f'DROP DATABASE IF EXISTS "{name}"', f'CREATE DATABASE "{name}"')
    monkeypatch.setenv("PGDATABASE", name)
    return name
