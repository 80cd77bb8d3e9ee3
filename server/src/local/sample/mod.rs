//! The sample data: TPC-H, as the `tpchgen` crate generates it.

mod queries;

use std::fmt::{Display, Write};
use std::pin::pin;

use bytes::Bytes;
use futures::SinkExt;
pub(crate) use queries::queries;
use tokio_postgres::{Client, Error};
use tpchgen::generators::{
    CustomerGenerator, LineItemGenerator, NationGenerator, OrderGenerator, PartGenerator,
    PartSuppGenerator, RegionGenerator, SupplierGenerator,
};

const SCALE_FACTOR: f64 = 0.1;
const SCHEMA: &str = include_str!("schema.sql");
const MESSAGE_BYTES: usize = 256 << 10;

/// Loads all the tables in one transaction, unless one of their names is taken.
pub(super) async fn load(client: &Client) -> Result<(), Error> {
    if let Err(error) = client.batch_execute(&format!("BEGIN; {SCHEMA}")).await {
        let is_there = error.code() == Some(&tokio_postgres::error::SqlState::DUPLICATE_TABLE);
        return if is_there {
            client.batch_execute("ROLLBACK").await
        } else {
            Err(error)
        };
    }
    println!("Loading TPC-H at scale factor {SCALE_FACTOR}...");
    copy(
        client,
        "region",
        RegionGenerator::new(SCALE_FACTOR, 1, 1).iter(),
    )
    .await?;
    copy(
        client,
        "nation",
        NationGenerator::new(SCALE_FACTOR, 1, 1).iter(),
    )
    .await?;
    copy(
        client,
        "supplier",
        SupplierGenerator::new(SCALE_FACTOR, 1, 1).iter(),
    )
    .await?;
    copy(
        client,
        "customer",
        CustomerGenerator::new(SCALE_FACTOR, 1, 1).iter(),
    )
    .await?;
    copy(
        client,
        "part",
        PartGenerator::new(SCALE_FACTOR, 1, 1).iter(),
    )
    .await?;
    copy(
        client,
        "partsupp",
        PartSuppGenerator::new(SCALE_FACTOR, 1, 1).iter(),
    )
    .await?;
    copy(
        client,
        "orders",
        OrderGenerator::new(SCALE_FACTOR, 1, 1).iter(),
    )
    .await?;
    copy(
        client,
        "lineitem",
        LineItemGenerator::new(SCALE_FACTOR, 1, 1).iter(),
    )
    .await?;
    client.batch_execute("COMMIT").await
}

/// Each row shows as its fields with a bar after each.
async fn copy(
    client: &Client,
    table: &str,
    rows: impl IntoIterator<Item: Display>,
) -> Result<(), Error> {
    let mut sink = pin!(
        client
            .copy_in(&format!("COPY {table} FROM STDIN (DELIMITER '|')"))
            .await?
    );
    let mut text = String::new();
    for row in rows {
        write!(text, "{row}").expect("writing to a string cannot fail");
        text.pop();
        text.push('\n');
        if text.len() >= MESSAGE_BYTES {
            sink.send(Bytes::from(std::mem::take(&mut text))).await?;
        }
    }
    sink.send(Bytes::from(text)).await?;
    sink.finish().await.map(drop)
}
