"""`COVEY_PEER` names a PostgreSQL server."""

import os
import subprocess

import pytest

SCHEMA = r"""
CREATE SCHEMA "Sales";
CREATE TABLE "Sales".customer (
    id serial PRIMARY KEY, name varchar(20) NOT NULL UNIQUE, tags text[], profile jsonb DEFAULT '{}', key uuid);
CREATE TABLE sale (
    id bigint GENERATED ALWAYS AS IDENTITY, customer int REFERENCES "Sales".customer, at timestamptz, day date,
    amount numeric(12, 2) DEFAULT 0 CHECK (amount >= 0), ratio float8, wait interval, photo bytea, paid boolean);
CREATE INDEX sale_day ON sale (day);
CREATE SEQUENCE ticket START 100 INCREMENT 5;
CREATE VIEW total AS SELECT name, sum(amount) AS amount FROM sale s JOIN "Sales".customer c ON c.id = customer GROUP BY name;
COMMENT ON TABLE sale IS 'It''s sold';
COMMENT ON COLUMN sale.amount IS 'In €';
GRANT SELECT ON sale TO PUBLIC;
INSERT INTO "Sales".customer (name, tags) VALUES (E'Zoë\t\\N', '{a,"b c",NULL}'), ('', NULL);
INSERT INTO sale (customer, at, day, amount, ratio, wait, photo, paid) VALUES
    (1, '1969-07-20 20:17:40.5+00', '0044-03-15 BC', 12.5, 0.1, '-1 mon 2 days', '\x00ff', true),
    (2, 'infinity', NULL, 1, 'NaN', NULL, NULL, NULL);
SELECT nextval('ticket');
CREATE TABLE share AS SELECT 1 / 3.0 AS part;
INSERT INTO share VALUES (19.90), (1e40 / 7), (1e-30), ('NaN'), ('-Infinity');
CREATE TABLE shelf (code int, size int);
CREATE TABLE crate (code int);
INSERT INTO shelf VALUES (1, 2);
INSERT INTO crate VALUES (3);
CREATE VIEW whole AS TABLE shelf;
CREATE VIEW sampled AS SELECT s.size FROM ONLY shelf AS s TABLESAMPLE bernoulli (100) REPEATABLE (1);
CREATE VIEW starred AS SELECT crate.code FROM crate * UNION ALL (TABLE ONLY crate);
ALTER TABLE shelf RENAME size TO width;
ALTER TABLE shelf ADD depth int;
ALTER TABLE crate RENAME TO box;
"""
CHECK = """
INSERT INTO "Sales".customer (name) VALUES ('new');
INSERT INTO sale (customer) VALUES (3);
TABLE "Sales".customer ORDER BY id; TABLE sale ORDER BY id; TABLE total ORDER BY amount;
TABLE share ORDER BY part;
SELECT size FROM whole; TABLE whole; TABLE sampled; TABLE starred;
SELECT nextval('ticket'), obj_description('sale'::regclass), col_description('sale'::regclass, 5);
SELECT conname, contype FROM pg_constraint WHERE conrelid IN ('sale'::regclass, '"Sales".customer'::regclass) ORDER BY 1;
SELECT indexname FROM pg_indexes WHERE schemaname IN ('public', 'Sales') ORDER BY 1;
SELECT has_table_privilege('public', 'sale', 'SELECT');
"""


def run(*command, script=None):
    done = subprocess.run(
        command, input=script, check=False, capture_output=True, text=True, env={**os.environ, "PGTZ": "UTC"}
    )
    assert done.returncode == 0 and "WARNING" not in done.stderr, done.stderr
    return done.stdout


def feed(target, script):
    return run("psql", "-XAtq", "-v", "ON_ERROR_STOP=1", target, script=script)


@pytest.mark.parametrize("direction", ["out", "in"])
@pytest.mark.parametrize("style", ["--clean", "--column-inserts"])
def test_a_dump_restores(database, direction, style):
    peer = os.environ["COVEY_PEER"]
    renew = f'SET client_min_messages = error; DROP DATABASE IF EXISTS "{database}"; CREATE DATABASE "{database}"'
    feed(f"{peer} dbname=postgres", renew)
    ends = [f"dbname={database}", f"{peer} dbname={database}"]
    source, target = ends if direction == "out" else reversed(ends)
    feed(source, SCHEMA)
    feed(target, run("pg_dump", "--no-owner", style, *["--if-exists"] * (style == "--clean"), source))
    assert feed(target, CHECK) == feed(source, CHECK)
