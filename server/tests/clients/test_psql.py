import pexpect
import pytest

SCHEMA = """
CREATE TABLE customer (id serial PRIMARY KEY, name varchar(20) NOT NULL DEFAULT 'none');
CREATE TABLE sale (id int, customer_id int REFERENCES customer, amount numeric(9, 2), CONSTRAINT sane CHECK (id > 0));
CREATE INDEX by_customer ON sale (customer_id);
CREATE VIEW big AS SELECT amount FROM sale WHERE amount > 100;
COMMENT ON COLUMN sale.amount IS 'In euros';
GRANT SELECT ON sale TO PUBLIC
"""


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        (r"\d", ["public|big|view", "public|customer_id_seq|sequence", "public|sale|table"]),
        (r"\d customer", ["|not null|nextval('customer_id_seq'::regclass)", "'none'::character varying"]),
        (r"\d+ sale", ["amount|numeric(9,2)||||main|||In euros"]),
        (r"\d+ big", ["amount|numeric(9,2)"]),
        (r"\d customer_id_seq", ["integer|1|1|2147483647|1|no|1"]),
        (r"\d by_customer", ["customer_id|integer|yes|customer_id"]),
        (r"\dt+", ["public|customer|table|", "|permanent|heap|"]),
        (r"\di", ["public|customer_pkey|index|"]),
        (r"\dv", ["public|big|view|"]),
        (r"\dn+", ["public|pg_database_owner|", "=U/pg_database_owner|standard public schema"]),
        (r"\du", ["|Superuser, Create role, Create DB"]),
        (r"\dp sale", ["=arwdDxt/", "\n=r/"]),
        (r"\df split_part", ["pg_catalog|split_part|text|text, text, integer|func"]),
        (r"\l+", ["postgres|", "|UTF8|C|C|"]),
    ],
    ids=lambda value: "" if isinstance(value, list) else "".join(filter(str.isalnum, value.replace("+", "plus"))),
)
def test_describe(psql, command, shown):
    listing = psql(SCHEMA, command)
    assert [part for part in shown if part not in listing] == [], listing


def test_a_table_is_shown_with_its_constraints(psql):
    listing = psql(SCHEMA, r"\pset tuples_only off", r"\d sale", r"\d customer")
    assert '"by_customer" btree (customer_id)' in listing
    assert '"sane" CHECK (id > 0)' in listing
    assert '"sale_customer_id_fkey" FOREIGN KEY (customer_id) REFERENCES customer(id)' in listing
    assert '"customer_pkey" PRIMARY KEY, btree (id)' in listing
    assert 'TABLE "sale" CONSTRAINT "sale_customer_id_fkey"' in listing


def test_copy(psql, tmp_path):
    text = 'id,note\n1,"two\nlines"\n2,\n3,""\n'
    (tmp_path / "in.csv").write_text(text)
    psql("CREATE TABLE t (id int, note text)", rf"\copy t FROM {tmp_path}/in.csv CSV HEADER")
    psql(rf"\copy (SELECT * FROM t ORDER BY id) TO {tmp_path}/out.csv (FORMAT csv, HEADER)")
    assert (tmp_path / "out.csv").read_text() == text


def test_tab_completion(psql):
    psql(SCHEMA)
    terminal = pexpect.spawn("psql", ["-X", "-v", "HISTFILE=/dev/null"], encoding="utf-8", timeout=60)
    for typed, completed in [("TABLE sa", "sale"), ("UPDATE sale SET amo", "amount"), ("SHOW statement_t", "timeout")]:
        terminal.expect("=# ")
        terminal.send(typed + "\t")
        terminal.expect(completed)
        terminal.sendintr()
    terminal.close()
