//! The sample data: TPC-H, as the `tpchgen` crate generates it.

mod queries;

use std::fmt::{Display, Write};
use std::pin::pin;

use bytes::Bytes;
use futures::SinkExt;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Error};
use tpchgen::generators::{
    CustomerGenerator, LineItemGenerator, NationGenerator, OrderGenerator, PartGenerator,
    PartSuppGenerator, RegionGenerator, SupplierGenerator,
};

pub(crate) use self::queries::queries;

const SCALE_FACTOR: f64 = 0.1;
const SCHEMA: &str = include_str!("schema.sql");
const MESSAGE_BYTES: usize = 256 << 10;

/// Loads all the tables in one transaction, unless one of their names is taken.
pub(super) async fn load(client: &Client) -> Result<(), Error> {
    match client.batch_execute(&format!("BEGIN; {SCHEMA}")).await {
        Ok(()) => {}
        Err(error) if error.code() == Some(&SqlState::DUPLICATE_TABLE) => {
            return client.batch_execute("ROLLBACK").await;
        }
        Err(error) => return Err(error),
    }
    println!("Loading TPC-H at scale factor {SCALE_FACTOR}...");
    // Each generator makes part 1 of 1, which is its whole table.
    let regions = RegionGenerator::new(SCALE_FACTOR, 1, 1);
    copy(client, "region", regions.iter()).await?;
    let nations = NationGenerator::new(SCALE_FACTOR, 1, 1);
    copy(client, "nation", nations.iter()).await?;
    let suppliers = SupplierGenerator::new(SCALE_FACTOR, 1, 1);
    copy(client, "supplier", suppliers.iter()).await?;
    let customers = CustomerGenerator::new(SCALE_FACTOR, 1, 1);
    copy(client, "customer", customers.iter()).await?;
    let parts = PartGenerator::new(SCALE_FACTOR, 1, 1);
    copy(client, "part", parts.iter()).await?;
    let part_suppliers = PartSuppGenerator::new(SCALE_FACTOR, 1, 1);
    copy(client, "partsupp", part_suppliers.iter()).await?;
    let orders = OrderGenerator::new(SCALE_FACTOR, 1, 1);
    copy(client, "orders", orders.iter()).await?;
    let line_items = LineItemGenerator::new(SCALE_FACTOR, 1, 1);
    copy(client, "lineitem", line_items.iter()).await?;
    client.batch_execute("COMMIT").await
}

/// Copies rows into a table. A row displays as its fields, with a bar after each.
async fn copy(
    client: &Client,
    table: &str,
    rows: impl IntoIterator<Item: Display>,
) -> Result<(), Error> {
    let sql = format!("COPY {table} FROM STDIN (DELIMITER '|')");
    let mut sink = pin!(client.copy_in(&sql).await?);
    let mut text = String::new();
    for row in rows {
        write!(text, "{row}").expect("writing to a string cannot fail");
        // The line ends in place of the last bar.
        text.pop();
        text.push('\n');
        if text.len() >= MESSAGE_BYTES {
            sink.send(Bytes::from(std::mem::take(&mut text))).await?;
        }
    }
    sink.send(Bytes::from(text)).await?;
    sink.finish().await?;
    Ok(())
}
