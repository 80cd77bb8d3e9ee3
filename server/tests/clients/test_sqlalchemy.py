import pandas as pd
import pytest
import sqlalchemy as sa

SCHEMA = """
CREATE SCHEMA shop;
CREATE TABLE shop.customer (id serial PRIMARY KEY, name varchar(20) NOT NULL UNIQUE, tags text[], since date DEFAULT '2020-01-01');
CREATE TABLE shop.sale (
    id bigint GENERATED ALWAYS AS IDENTITY (START WITH 5), customer int REFERENCES shop.customer ON DELETE CASCADE,
    amount numeric(9, 2) CONSTRAINT positive CHECK (amount > 0), note jsonb);
CREATE INDEX by_customer ON shop.sale (customer, amount DESC);
CREATE VIEW shop.big AS SELECT amount FROM shop.sale WHERE amount > 100;
COMMENT ON TABLE shop.sale IS 'Each sale'; COMMENT ON COLUMN shop.sale.amount IS 'In euros'
"""


@pytest.fixture
def engine():
    engine = sa.create_engine("postgresql+psycopg://")
    yield engine
    engine.dispose()


def test_reflection(engine, psql):
    psql(SCHEMA)
    inspector, metadata = sa.inspect(engine), sa.MetaData()
    metadata.reflect(engine, schema="shop", views=True)
    assert sorted(metadata.tables) == ["shop.big", "shop.customer", "shop.sale"]
    customer, sale = metadata.tables["shop.customer"], metadata.tables["shop.sale"]
    assert [str(column.type) for column in customer.columns] == ["INTEGER", "VARCHAR(20)", "ARRAY", "DATE"]
    assert (customer.c.id.autoincrement, customer.c.name.nullable, sale.c.id.identity.start) == (True, False, 5)
    assert (sale.comment, sale.c.amount.comment, sale.c.amount.type.scale) == ("Each sale", "In euros", 2)
    assert [(key.column, key.ondelete) for key in sale.foreign_keys] == [(customer.c.id, "CASCADE")]
    assert [key["column_names"] for key in inspector.get_unique_constraints("customer", "shop")] == [["name"]]
    assert [check["name"] for check in inspector.get_check_constraints("sale", "shop")] == ["positive"]
    [index] = inspector.get_indexes("sale", "shop")
    assert (index["column_names"], index["column_sorting"]) == (["customer", "amount"], {"amount": ("desc",)})
    assert "shop.sale" in inspector.get_view_definition("big", "shop")
    assert sorted(inspector.get_sequence_names("shop")) == ["customer_id_seq", "sale_id_seq"]
    assert inspector.get_schema_names() == ["information_schema", "public", "shop"]
    with engine.begin() as connection:
        added = connection.execute(customer.insert().returning(customer.c.id), [{"name": "a"}, {"name": "b"}])
        assert sorted(added.scalars()) == [1, 2]


def test_a_data_frame_goes_out_and_comes_back(engine):
    frame = pd.DataFrame({"id": range(1500), "Share %": 0.5, "name": "é", "at": pd.Timestamp("2024-01-02"), "ok": True})
    frame.loc[3, "Share %"] = None
    frame.to_sql("frame", engine, if_exists="replace")
    frame[:1000].to_sql("frame", engine, if_exists="replace", index=False)
    frame[1000:].to_sql("frame", engine, if_exists="append", index=False, method="multi")
    for read in (pd.read_sql("SELECT * FROM frame", engine), pd.read_sql_table("frame", engine)):
        pd.testing.assert_frame_equal(read.sort_values("id", ignore_index=True), frame, check_dtype=False)
