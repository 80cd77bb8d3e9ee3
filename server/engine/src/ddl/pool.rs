//! Resource pools.

use bytesize::ByteSize;
use covey_exec::workload::RESERVABLE_PERCENT;
use covey_sql::ast::PoolOption;
use covey_sql::error::{Result, SqlState, bail};
use covey_storage::catalog::{Amount, Change, Object, ObjectKind, Pool};
use covey_storage::ids::ObjectId;

use super::create_object;
use super::role::change_role;
use crate::context::{StatementContext, no_such_pool};

/// The built-in pools may be above it.
const MAX_PRIORITY: i32 = 100;

pub(super) fn find_pool(cx: &mut StatementContext, name: &str) -> Result<Object> {
    let found = cx
        .catalog()?
        .objects()
        .named(ObjectId::POOLS, name)
        .map(|pool| pool.as_ref().clone());
    found.ok_or_else(|| no_such_pool(name))
}

pub(super) fn create_pool(
    cx: &mut StatementContext,
    name: &str,
    if_not_exists: bool,
    options: &[PoolOption],
) -> Result<()> {
    cx.rights()?.check_superuser("create a resource pool")?;
    let pool = with_options(cx, Object::new_pool(cx.new_id(), name.into()), options)?;
    create_object(cx, pool, if_not_exists)?;
    check_reservations(cx)
}

pub(super) fn alter_pool(
    cx: &mut StatementContext,
    name: &str,
    options: &[PoolOption],
) -> Result<()> {
    cx.rights()?.check_superuser("alter a resource pool")?;
    let pool = find_pool(cx, name).and_then(|pool| with_options(cx, pool, options))?;
    cx.stage(Change::Alter(pool))?;
    // A node with a lower limit must not keep the other options from being changed.
    let reserves = options
        .iter()
        .any(|option| matches!(option, PoolOption::MemorySize(_)));
    if reserves {
        check_reservations(cx)
    } else {
        Ok(())
    }
}

/// Its users move to the general pool.
pub(super) fn drop_pool(cx: &mut StatementContext, name: &str, if_exists: bool) -> Result<()> {
    cx.rights()?.check_superuser("drop a resource pool")?;
    let id = match find_pool(cx, name) {
        Err(missing) if if_exists => {
            cx.notify(format!("{missing}, skipping"));
            return Ok(());
        }
        found => found?.id,
    };
    if Pool::is_built_in(id) {
        bail!(
            DEPENDENT_OBJECTS_STILL_EXIST,
            "cannot drop resource pool {name} because it is required by the database system"
        );
    }
    let catalog = cx.catalog()?;
    let uses_it = |role: &&std::sync::Arc<Object>| {
        role.role()
            .is_some_and(|role| role.resource_pool == Some(id))
    };
    for user in catalog.objects().children(ObjectId::ROLES).filter(uses_it) {
        change_role(cx, user.id, |role| role.resource_pool = None)?;
        cx.notify(format!(
            "role \"{}\" now uses resource pool general",
            user.name
        ));
    }
    cx.stage(Change::Drop([id].into()))
}

fn with_options(cx: &StatementContext, object: Object, options: &[PoolOption]) -> Result<Object> {
    let default = Pool::defaults(object.id);
    let mut pool = object.pool().copied().unwrap_or(default);
    for option in options {
        match *option {
            PoolOption::MemorySize(size) => pool.memory_size = size.unwrap_or(default.memory_size),
            PoolOption::MaxMemorySize(size) => pool.max_memory_size = size.flatten(),
            PoolOption::PlannedConcurrency(count) => pool.planned_concurrency = count.flatten(),
            PoolOption::MaxConcurrency(count) => pool.max_concurrency = count.flatten(),
            PoolOption::ExecutionParallelism(count) => pool.execution_parallelism = count.flatten(),
            PoolOption::Priority(priority) => pool.priority = priority.unwrap_or(default.priority),
            PoolOption::QueueTimeout(micros) => {
                pool.queue_timeout_micros = micros.unwrap_or(default.queue_timeout_micros)
            }
            PoolOption::RuntimeCap(micros) => pool.runtime_cap_micros = micros.flatten(),
        }
    }
    let bytes = |amount: Amount| amount.bytes_of(cx.engine().workload.capacity_bytes());
    if pool.priority.abs() > MAX_PRIORITY && !Pool::is_built_in(object.id) {
        bail!(
            INVALID_PARAMETER_VALUE,
            "PRIORITY must be from -{MAX_PRIORITY} to {MAX_PRIORITY}"
        );
    } else if pool
        .max_memory_size
        .is_some_and(|max| bytes(max) < bytes(pool.memory_size).max(1))
    {
        bail!(
            INVALID_PARAMETER_VALUE,
            "MAXMEMORYSIZE must be more than 0, and no less than MEMORYSIZE"
        );
    }
    Ok(Object {
        kind: ObjectKind::Pool(pool),
        ..object
    })
}

fn check_reservations(cx: &mut StatementContext) -> Result<()> {
    let (catalog, capacity) = (cx.catalog()?, cx.engine().workload.capacity_bytes());
    let total = catalog
        .objects()
        .pools()
        .map(|(_, pool)| pool.memory_size.bytes_of(capacity))
        .fold(0, u64::saturating_add);
    let allowed = capacity / 100 * RESERVABLE_PERCENT;
    if total > allowed {
        let message = format!(
            "the pools' MEMORYSIZE adds up to {}, and only {} can be reserved",
            ByteSize(total),
            ByteSize(allowed)
        );
        return Err(SqlState::INVALID_PARAMETER_VALUE
            .error(message)
            .with_hint("Use MAXMEMORYSIZE, or raise --memory-limit."));
    }
    Ok(())
}
