const assert = require("node:assert/strict");
const { Readable } = require("node:stream");
const { text } = require("node:stream/consumers");
const { pipeline } = require("node:stream/promises");
const { Pool } = require("pg");
const copy = require("pg-copy-streams");

const values = {
  bool: true,
  int4: -7,
  int8: "1099511627776",
  float8: 0.25,
  numeric: "12.5",
  text: "é'",
  bytea: Buffer.from([0, 255]),
  timestamptz: new Date("1969-07-20T20:17:40.123Z"),
  uuid: "00000000-0000-0000-0000-00000000004d",
  jsonb: { a: [1] },
  "int4[]": [1, null],
  "text[]": ["a,b", '"'],
};

async function main() {
  const pool = new Pool({ max: 3 });
  const row = Object.values(values);
  await pool.query(`CREATE TABLE t (${Object.keys(values).map((type, place) => `c${place} ${type}`)})`);
  const insert = { name: "insert", text: `INSERT INTO t VALUES (${row.map((_, place) => `$${place + 1}`)})`, values: row };
  await Promise.all(Array.from({ length: 10 }, () => pool.query(insert)));

  const client = await pool.connect();
  const csv = await text(client.query(copy.to("COPY t TO STDOUT CSV")));
  await pipeline(Readable.from([csv]), client.query(copy.from("COPY t FROM STDIN CSV")));
  await assert.rejects(client.query("INSERT INTO t (c0) VALUES (false); SELECT 1 / 0"), { code: "22012" });
  client.release();

  const { rows } = await pool.query({ text: "SELECT * FROM t", rowMode: "array" });
  assert.deepEqual(rows, Array(20).fill(row));
  await pool.end();
}

main();
