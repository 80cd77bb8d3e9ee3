use covey_planner::bind::drawing_default;
use covey_sql::ast::{NewName, ObjectName, SequenceOptions, TypeName};
use covey_sql::error::{Result, bail};
use covey_sql::types::SqlType;
use covey_storage::catalog::{
    Change, Column, Object, ObjectKind, Sequence, SequenceState, StoredSql,
};
use covey_storage::ids::{ColumnId, ObjectId};

use super::table::Draft;
use super::{new_relation, place_for};
use crate::context::StatementContext;
use crate::naming::made_name;

fn range_of(sql_type: SqlType) -> Result<(i64, i64)> {
    Ok(match sql_type {
        SqlType::SmallInt => (i16::MIN.into(), i16::MAX.into()),
        SqlType::Integer => (i32::MIN.into(), i32::MAX.into()),
        SqlType::BigInt => (i64::MIN, i64::MAX),
        _ => bail!(
            INVALID_PARAMETER_VALUE,
            "sequence type must be smallint, integer, or bigint"
        ),
    })
}

/// A sequence of this type with these options. What they leave open is as in `old`, or else the default.
fn with_options(
    old: Option<&Sequence>,
    sql_type: SqlType,
    options: &SequenceOptions,
) -> Result<Sequence> {
    let (increment, range) = (
        options
            .increment
            .or(old.map(|old| old.increment))
            .unwrap_or(1),
        range_of(sql_type)?,
    );
    let (kept_least, kept_greatest) = match old {
        // A limit that was its type's follows the type.
        Some(old) => range_of(old.sql_type).map(|was| {
            (
                Some(if old.least == was.0 {
                    range.0
                } else {
                    old.least
                }),
                Some(if old.greatest == was.1 {
                    range.1
                } else {
                    old.greatest
                }),
            )
        })?,
        None => (None, None),
    };
    let least = options
        .min
        .unwrap_or(kept_least)
        .unwrap_or(if increment > 0 { 1 } else { range.0 });
    let greatest = options
        .max
        .unwrap_or(kept_greatest)
        .unwrap_or(if increment > 0 { range.1 } else { -1 });
    let start = options
        .start
        .or(old.map(|old| old.start))
        .unwrap_or(if increment > 0 { least } else { greatest });
    if increment == 0 {
        bail!(INVALID_PARAMETER_VALUE, "INCREMENT must not be zero");
    } else if least < range.0 || greatest > range.1 {
        bail!(
            INVALID_PARAMETER_VALUE,
            "MINVALUE ({least}) or MAXVALUE ({greatest}) is out of range for sequence data type {sql_type}"
        );
    } else if least >= greatest {
        bail!(
            INVALID_PARAMETER_VALUE,
            "MINVALUE ({least}) must be less than MAXVALUE ({greatest})"
        );
    }
    let (cycles, owner) = (
        options
            .cycles
            .or(old.map(|old| old.cycles))
            .unwrap_or(false),
        old.and_then(|old| old.owner),
    );
    let sequence = Sequence {
        sql_type,
        start,
        increment,
        least,
        greatest,
        cycles,
        owner,
    };
    check_within("START", start, &sequence).map(|()| sequence)
}

fn check_within(
    option: &str,
    value: i64,
    &Sequence {
        least, greatest, ..
    }: &Sequence,
) -> Result<()> {
    if value < least {
        bail!(
            INVALID_PARAMETER_VALUE,
            "{option} value ({value}) cannot be less than MINVALUE ({least})"
        );
    } else if value > greatest {
        bail!(
            INVALID_PARAMETER_VALUE,
            "{option} value ({value}) cannot be greater than MAXVALUE ({greatest})"
        );
    }
    Ok(())
}

pub(super) fn create_sequence(
    cx: &mut StatementContext,
    new: &NewName,
    options: &SequenceOptions,
) -> Result<()> {
    let Some((schema, name)) = place_for(cx, new)? else {
        return Ok(());
    };
    let sequence = with_options(
        None,
        options
            .data_type
            .as_ref()
            .map_or(Ok(SqlType::BigInt), TypeName::sql_type)?,
        options,
    )?;
    let owner = options
        .owner
        .iter()
        .flatten()
        .next()
        .map(|owner| sequence_owner(cx, owner, schema))
        .transpose()?;
    let object = new_relation(
        cx,
        schema,
        name,
        ObjectKind::Sequence(Sequence { owner, ..sequence }),
    )?;
    cx.stage(Change::Create(object))
}

/// Gives the default that draws from it.
pub(super) fn create_column_sequence(
    cx: &mut StatementContext,
    table: &Draft,
    column: &Column,
    options: &SequenceOptions,
) -> Result<StoredSql> {
    let (catalog, sequence) = (cx.catalog()?, with_options(None, column.sql_type, options)?);
    let is_taken =
        |name: &str| name == table.name || catalog.objects().named(table.schema, name).is_some();
    let given = options.name.as_ref().map(|name| name.last().to_owned());
    let name = given
        .unwrap_or_else(|| made_name(&format!("{}_{}", table.name, column.name), "seq", is_taken));
    let object = Object::new(
        cx.new_id(),
        table.schema,
        name,
        ObjectKind::Sequence(Sequence {
            owner: Some((table.id, column.id)),
            ..sequence
        }),
        table.base.owner,
    );
    let default = drawing_default(&object);
    cx.stage(Change::Create(object)).map(|()| default)
}

pub(super) fn alter_sequence(
    cx: &mut StatementContext,
    object: Object,
    options: &SequenceOptions,
) -> Result<()> {
    change_sequence(
        cx,
        object,
        options
            .data_type
            .as_ref()
            .map(TypeName::sql_type)
            .transpose()?,
        options,
    )
}

pub(super) fn retype_sequence(
    cx: &mut StatementContext,
    object: Object,
    sql_type: SqlType,
) -> Result<()> {
    change_sequence(cx, object, Some(sql_type), &SequenceOptions::default())
}

fn change_sequence(
    cx: &mut StatementContext,
    object: Object,
    sql_type: Option<SqlType>,
    options: &SequenceOptions,
) -> Result<()> {
    let (ObjectKind::Sequence(old), Some(state)) =
        (&object.kind, cx.catalog()?.sequence_state(object.id))
    else {
        bail!(WRONG_OBJECT_TYPE, "\"{}\" is not a sequence", object.name);
    };
    let mut new = with_options(Some(old), sql_type.unwrap_or(old.sql_type), options)?;
    if let Some(owner) = &options.owner {
        if let Some((table, column)) = old.owner
            && cx
                .table(table)?
                .definition
                .columns
                .iter()
                .any(|own| own.id == column && own.identity.is_some())
        {
            bail!(
                FEATURE_NOT_SUPPORTED,
                "cannot change ownership of identity sequence"
            );
        }
        new.owner = owner
            .as_ref()
            .map(|owner| sequence_owner(cx, owner, object.parent))
            .transpose()?;
    }
    let restart = options
        .restart
        .map(|value| SequenceState::before(value.unwrap_or(new.start)));
    check_within("RESTART", restart.unwrap_or(state).last_value, &new)?;
    let sequence = object.id;
    cx.stage(Change::Alter(Object {
        kind: ObjectKind::Sequence(new),
        ..object
    }))?;
    restart.into_iter().try_for_each(|to| {
        cx.stage(Change::Restart {
            sequence,
            from: None,
            to,
        })
    })
}

/// `written` names a column of a table, which must be in this schema.
fn sequence_owner(
    cx: &mut StatementContext,
    written: &ObjectName,
    schema: ObjectId,
) -> Result<(ObjectId, ColumnId)> {
    let column = written.last().to_owned();
    let Some(table) = written.qualifier() else {
        bail!(SYNTAX_ERROR, "invalid OWNED BY option");
    };
    let table = cx.with_context(|context| Draft::of(&*context.relation(&table)?.into_own()?))?;
    cx.rights()?.check_owner(&table.base)?;
    if table.schema != schema {
        bail!(
            OBJECT_NOT_IN_PREREQUISITE_STATE,
            "sequence must be in same schema as table it is linked to"
        );
    }
    Ok((table.id, table.id(&column)?))
}
