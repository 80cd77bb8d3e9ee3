//! `TRUNCATE`.

use covey_sql::ast::ObjectName;
use covey_sql::error::Result;
use covey_storage::catalog::{Change, ObjectKind, Privilege, SequenceState};
use covey_storage::ids::ObjectId;

use crate::context::StatementContext;

pub(super) fn truncate_table(
    cx: &mut StatementContext,
    name: &ObjectName,
    restarts_identity: bool,
) -> Result<()> {
    let table = cx.with_context(|context| context.table(name))?;
    cx.rights()?.check(&[Privilege::Truncate], table.id)?;
    cx.spare_later_rows(table.id)?;
    cx.stage(Change::Truncate(table.id))?;
    if restarts_identity {
        restart_sequences(cx, table.id)?;
    }
    Ok(())
}

/// Takes the sequences that a table owns back to their start values.
fn restart_sequences(cx: &mut StatementContext, table: ObjectId) -> Result<()> {
    let catalog = cx.catalog()?;
    for (_, object) in catalog.objects().sequences_of(table) {
        if let ObjectKind::Sequence(sequence) = &object.kind {
            cx.rights()?.check_owner(object)?;
            cx.stage(Change::Restart {
                sequence: object.id,
                from: None,
                to: SequenceState::before(sequence.start),
            })?;
        }
    }
    Ok(())
}
