//! The management functions that decide what the nodes' depots hold.

use covey_sql::error::Result;
use covey_storage::catalog::Change;

use super::table_named;
use crate::cluster::requests;
use crate::context::StatementContext;

pub(super) async fn clear(cx: &StatementContext<'_>) -> Result<String> {
    cx.engine().ask_all(&requests::ClearDepot).await?;
    Ok("Depot cleared".into())
}

pub(super) async fn pin(cx: &mut StatementContext<'_>, table: &str) -> Result<String> {
    let change = Change::Pin {
        table: table_named(cx, table)?.id,
        is_pinned: true,
    };
    cx.storage().commit(change).await?;
    Ok("Table pinned".into())
}

pub(super) async fn unpin(cx: &mut StatementContext<'_>, table: &str) -> Result<String> {
    let change = Change::Pin {
        table: table_named(cx, table)?.id,
        is_pinned: false,
    };
    cx.storage().commit(change).await?;
    Ok("Table unpinned".into())
}
