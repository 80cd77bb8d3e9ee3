//! Creates and alters sequences, including those of serial and identity columns.

use covey_planner::bind::sequence_default;
use covey_sql::ast::{NewName, ObjectName, SequenceOptions};
use covey_sql::error::{Result, bail};
use covey_sql::types::SqlType;
use covey_storage::catalog::{
    Change, Column, Object, ObjectKind, Sequence, SequenceState, StoredSql,
};
use covey_storage::ids::{ColumnId, ObjectId};

use super::create::{new_relation, resolve_new_name};
use super::draft::Draft;
use crate::context::StatementContext;
use crate::naming::unused_name;

/// The lowest and highest values of a sequence, or of its type.
#[derive(Clone, Copy)]
struct Bounds {
    min: i64,
    max: i64,
}

pub(super) fn create_sequence(
    cx: &mut StatementContext,
    new: &NewName,
    options: &SequenceOptions,
) -> Result<()> {
    let Some(name) = resolve_new_name(cx, new)? else {
        return Ok(());
    };
    let sql_type = requested_type(options)?.unwrap_or(SqlType::BigInt);
    let mut sequence = apply_options(None, sql_type, options)?;
    if let Some(Some(column)) = &options.owner {
        sequence.owner = Some(resolve_owned_by(cx, column, name.schema)?);
    }
    let object = new_relation(cx, name, ObjectKind::Sequence(sequence))?;
    cx.stage(Change::Create(object))
}

/// Creates the sequence of a serial or identity column, and gives the default that draws from it.
pub(super) fn create_column_sequence(
    cx: &mut StatementContext,
    table: &Draft,
    column: &Column,
    options: &SequenceOptions,
) -> Result<StoredSql> {
    let catalog = cx.catalog()?;
    let mut sequence = apply_options(None, column.sql_type, options)?;
    sequence.owner = Some((table.id, column.id));
    // A new table is not in the catalog yet.
    let is_taken =
        |name: &str| name == table.name || catalog.objects().named(table.schema, name).is_some();
    let name = match &options.name {
        Some(name) => name.last().to_owned(),
        None => unused_name(&format!("{}_{}", table.name, column.name), "seq", is_taken),
    };
    let kind = ObjectKind::Sequence(sequence);
    let object = Object::new(cx.new_id(), table.schema, name, kind, table.base.owner);
    let default = sequence_default(&object);
    cx.stage(Change::Create(object))?;
    Ok(default)
}

pub(super) fn alter_sequence(
    cx: &mut StatementContext,
    object: Object,
    options: &SequenceOptions,
) -> Result<()> {
    change_sequence(cx, object, requested_type(options)?, options)
}

/// Gives the sequence of an identity column the column's new type.
pub(super) fn retype_sequence(
    cx: &mut StatementContext,
    object: Object,
    sql_type: SqlType,
) -> Result<()> {
    change_sequence(cx, object, Some(sql_type), &SequenceOptions::default())
}

/// Gives the sequence of a column, if it is an identity column.
pub(super) fn identity_sequence(
    cx: &mut StatementContext,
    table: ObjectId,
    column: &Column,
) -> Result<Option<Object>> {
    if column.identity.is_none() {
        return Ok(None);
    }
    let catalog = cx.catalog()?;
    let sequence = catalog.objects().sequence_of(table, column.id);
    Ok(sequence.map(|sequence| Object::clone(sequence)))
}

/// Whether the object is a sequence that a table's column owns.
pub(super) fn is_owned_sequence(object: &Object) -> bool {
    matches!(&object.kind, ObjectKind::Sequence(sequence) if sequence.owner.is_some())
}

/// Gives the sequences that an object owns, and then the object itself.
pub(super) fn with_owned_sequences(
    cx: &mut StatementContext,
    object: Object,
) -> Result<Vec<Object>> {
    let catalog = cx.catalog()?;
    let mut objects = Vec::new();
    for (_, sequence) in catalog.objects().sequences_of(object.id) {
        objects.push(Object::clone(sequence));
    }
    objects.push(object);
    Ok(objects)
}

fn change_sequence(
    cx: &mut StatementContext,
    mut object: Object,
    new_type: Option<SqlType>,
    options: &SequenceOptions,
) -> Result<()> {
    let id = object.id;
    let state = cx.catalog()?.sequence_state(id);
    let (ObjectKind::Sequence(old), Some(state)) = (&object.kind, state) else {
        bail!(WRONG_OBJECT_TYPE, "\"{}\" is not a sequence", object.name);
    };
    let mut new = apply_options(Some(old), new_type.unwrap_or(old.sql_type), options)?;
    if let Some(owned_by) = &options.owner {
        check_not_of_identity(cx, old)?;
        new.owner = match owned_by {
            Some(column) => Some(resolve_owned_by(cx, column, object.parent)?),
            None => None,
        };
    }
    let restarted = options
        .restart
        .map(|value| SequenceState::before(value.unwrap_or(new.start)));
    check_within_bounds("RESTART", restarted.unwrap_or(state).last_value, &new)?;

    object.kind = ObjectKind::Sequence(new);
    cx.stage(Change::Alter(object))?;
    if let Some(restarted) = restarted {
        cx.stage(Change::Restart {
            sequence: id,
            from: None,
            to: restarted,
        })?;
    }
    Ok(())
}

/// Refuses to part a sequence from its identity column.
fn check_not_of_identity(cx: &mut StatementContext, sequence: &Sequence) -> Result<()> {
    let Some((table, owning_column)) = sequence.owner else {
        return Ok(());
    };
    let table = cx.table(table)?;
    let mut columns = table.definition.columns.iter();
    if columns.any(|column| column.id == owning_column && column.identity.is_some()) {
        bail!(
            FEATURE_NOT_SUPPORTED,
            "cannot change ownership of identity sequence"
        );
    }
    Ok(())
}

/// Resolves the column of `OWNED BY`, whose table must be the user's and in the sequence's schema.
fn resolve_owned_by(
    cx: &mut StatementContext,
    column: &ObjectName,
    schema: ObjectId,
) -> Result<(ObjectId, ColumnId)> {
    let Some(table_name) = column.qualifier() else {
        bail!(SYNTAX_ERROR, "invalid OWNED BY option");
    };
    let object = cx.with_context(|context| context.relation(&table_name)?.into_stored())?;
    let table = Draft::of(&object)?;
    cx.rights()?.check_owner(&object)?;
    if table.schema != schema {
        bail!(
            OBJECT_NOT_IN_PREREQUISITE_STATE,
            "sequence must be in same schema as table it is linked to"
        );
    }
    Ok((table.id, table.column_id(column.last())?))
}

fn requested_type(options: &SequenceOptions) -> Result<Option<SqlType>> {
    match &options.data_type {
        Some(type_name) => Ok(Some(type_name.sql_type()?)),
        None => Ok(None),
    }
}

/// Makes a sequence of this type. What the options leave open is as in `old`, or else the default.
fn apply_options(
    old: Option<&Sequence>,
    sql_type: SqlType,
    options: &SequenceOptions,
) -> Result<Sequence> {
    let type_bounds = Bounds::of_type(sql_type)?;
    let old_increment = old.map(|old| old.increment);
    let increment = options.increment.or(old_increment).unwrap_or(1);
    if increment == 0 {
        bail!(INVALID_PARAMETER_VALUE, "INCREMENT must not be zero");
    }

    let defaults = Bounds::by_default(type_bounds, increment);
    let mut bounds = match old {
        Some(old) => Bounds::kept_from(old, type_bounds)?,
        None => defaults,
    };
    if let Some(min) = options.min {
        bounds.min = min.unwrap_or(defaults.min);
    }
    if let Some(max) = options.max {
        bounds.max = max.unwrap_or(defaults.max);
    }
    bounds.check(sql_type)?;

    let default_start = match old {
        Some(old) => old.start,
        None if increment > 0 => bounds.min,
        None => bounds.max,
    };
    let sequence = Sequence {
        sql_type,
        start: options.start.unwrap_or(default_start),
        increment,
        min: bounds.min,
        max: bounds.max,
        cycles: options.cycles.unwrap_or(old.is_some_and(|old| old.cycles)),
        owner: old.and_then(|old| old.owner),
    };
    check_within_bounds("START", sequence.start, &sequence)?;
    Ok(sequence)
}

fn check_within_bounds(option: &str, value: i64, sequence: &Sequence) -> Result<()> {
    if value < sequence.min {
        bail!(
            INVALID_PARAMETER_VALUE,
            "{option} value ({value}) cannot be less than MINVALUE ({})",
            sequence.min
        );
    }
    if value > sequence.max {
        bail!(
            INVALID_PARAMETER_VALUE,
            "{option} value ({value}) cannot be greater than MAXVALUE ({})",
            sequence.max
        );
    }
    Ok(())
}

impl Bounds {
    fn new(min: i64, max: i64) -> Self {
        Self { min, max }
    }

    fn of_type(sql_type: SqlType) -> Result<Self> {
        match sql_type {
            SqlType::SmallInt => Ok(Self::new(i16::MIN.into(), i16::MAX.into())),
            SqlType::Integer => Ok(Self::new(i32::MIN.into(), i32::MAX.into())),
            SqlType::BigInt => Ok(Self::new(i64::MIN, i64::MAX)),
            _ => bail!(
                INVALID_PARAMETER_VALUE,
                "sequence type must be smallint, integer, or bigint"
            ),
        }
    }

    /// Gives the bounds of `NO MINVALUE` and `NO MAXVALUE`, which depend on the direction.
    fn by_default(type_bounds: Self, increment: i64) -> Self {
        if increment > 0 {
            Self::new(1, type_bounds.max)
        } else {
            Self::new(type_bounds.min, -1)
        }
    }

    /// Gives the bounds that an altered sequence keeps. One that was its type's follows the type.
    fn kept_from(old: &Sequence, new_type_bounds: Self) -> Result<Self> {
        let old_type_bounds = Self::of_type(old.sql_type)?;
        let mut bounds = Self::new(old.min, old.max);
        if bounds.min == old_type_bounds.min {
            bounds.min = new_type_bounds.min;
        }
        if bounds.max == old_type_bounds.max {
            bounds.max = new_type_bounds.max;
        }
        Ok(bounds)
    }

    /// Checks that a sequence of this type may have these bounds.
    fn check(self, sql_type: SqlType) -> Result<()> {
        let Self { min, max } = self;
        let type_bounds = Self::of_type(sql_type)?;
        if min < type_bounds.min || max > type_bounds.max {
            bail!(
                INVALID_PARAMETER_VALUE,
                "MINVALUE ({min}) or MAXVALUE ({max}) is out of range \
                 for sequence data type {sql_type}"
            );
        }
        if min >= max {
            bail!(
                INVALID_PARAMETER_VALUE,
                "MINVALUE ({min}) must be less than MAXVALUE ({max})"
            );
        }
        Ok(())
    }
}
