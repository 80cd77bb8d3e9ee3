//! `CREATE`, `ALTER` and `DROP RESOURCE POOL`.

use bytesize::ByteSize;
use covey_exec::workload::RESERVABLE_PERCENT;
use covey_sql::ast::PoolOption;
use covey_sql::error::{Result, SqlState, bail};
use covey_storage::catalog::{Change, Object, ObjectKind, Pool};
use covey_storage::ids::ObjectId;

use super::create::create_object;
use super::role::change_role;
use crate::context::{StatementContext, no_such_pool};

/// Only a built-in pool may have a priority that is further from zero than this.
const MAX_PRIORITY: i32 = 100;

pub(super) fn find_pool(cx: &mut StatementContext, name: &str) -> Result<Object> {
    let catalog = cx.catalog()?;
    match catalog.objects().named(ObjectId::POOLS, name) {
        Some(pool) => Ok(Object::clone(pool)),
        None => Err(no_such_pool(name)),
    }
}

pub(super) fn create_pool(
    cx: &mut StatementContext,
    name: &str,
    if_not_exists: bool,
    options: &[PoolOption],
) -> Result<()> {
    cx.rights()?.check_superuser("create a resource pool")?;
    let mut pool = Object::new_pool(cx.new_id(), name.into());
    apply_options(cx, &mut pool, options)?;
    create_object(cx, pool, if_not_exists)?;
    check_reservations(cx)
}

pub(super) fn alter_pool(
    cx: &mut StatementContext,
    name: &str,
    options: &[PoolOption],
) -> Result<()> {
    cx.rights()?.check_superuser("alter a resource pool")?;
    let mut pool = find_pool(cx, name)?;
    apply_options(cx, &mut pool, options)?;
    cx.stage(Change::Alter(pool))?;
    // A node with a lower memory limit must not keep the other options from being changed.
    let changes_reservation = options
        .iter()
        .any(|option| matches!(option, PoolOption::MemorySize(_)));
    if changes_reservation {
        check_reservations(cx)?;
    }
    Ok(())
}

/// Drops a pool. The roles that use it move to the general pool.
pub(super) fn drop_pool(cx: &mut StatementContext, name: &str, if_exists: bool) -> Result<()> {
    cx.rights()?.check_superuser("drop a resource pool")?;
    let id = match find_pool(cx, name) {
        Ok(pool) => pool.id,
        Err(missing) if if_exists => {
            cx.notify(format!("{missing}, skipping"));
            return Ok(());
        }
        Err(missing) => return Err(missing),
    };
    if Pool::is_built_in(id) {
        bail!(
            DEPENDENT_OBJECTS_STILL_EXIST,
            "cannot drop resource pool {name} because it is required by the database system"
        );
    }
    let catalog = cx.catalog()?;
    for user in catalog.objects().children(ObjectId::ROLES) {
        if user.role().and_then(|role| role.resource_pool) == Some(id) {
            change_role(cx, user.id, |role| role.resource_pool = None)?;
            cx.notify(format!(
                "role \"{}\" now uses resource pool general",
                user.name
            ));
        }
    }
    cx.stage(Change::Drop([id].into()))
}

fn apply_options(cx: &StatementContext, object: &mut Object, options: &[PoolOption]) -> Result<()> {
    let defaults = Pool::defaults(object.id);
    let mut pool = object.pool().copied().unwrap_or(defaults);
    for option in options {
        apply_option(&mut pool, option, &defaults);
    }
    let priorities = -MAX_PRIORITY..=MAX_PRIORITY;
    if !priorities.contains(&pool.priority) && !Pool::is_built_in(object.id) {
        bail!(
            INVALID_PARAMETER_VALUE,
            "PRIORITY must be from -{MAX_PRIORITY} to {MAX_PRIORITY}"
        );
    }
    check_max_memory(&pool, cx.engine().workload.capacity_bytes())?;
    object.kind = ObjectKind::Pool(pool);
    Ok(())
}

fn apply_option(pool: &mut Pool, option: &PoolOption, defaults: &Pool) {
    match *option {
        PoolOption::MemorySize(size) => pool.memory_size = size.unwrap_or(defaults.memory_size),
        PoolOption::MaxMemorySize(size) => pool.max_memory_size = size.flatten(),
        PoolOption::PlannedConcurrency(count) => pool.planned_concurrency = count.flatten(),
        PoolOption::MaxConcurrency(count) => pool.max_concurrency = count.flatten(),
        PoolOption::ExecutionParallelism(count) => pool.execution_parallelism = count.flatten(),
        PoolOption::Priority(priority) => pool.priority = priority.unwrap_or(defaults.priority),
        PoolOption::QueueTimeout(micros) => {
            pool.queue_timeout_micros = micros.unwrap_or(defaults.queue_timeout_micros);
        }
        PoolOption::RuntimeCap(micros) => pool.runtime_cap_micros = micros.flatten(),
    }
}

fn check_max_memory(pool: &Pool, capacity_bytes: u64) -> Result<()> {
    let Some(max_size) = pool.max_memory_size else {
        return Ok(());
    };
    let max_bytes = max_size.bytes_of(capacity_bytes);
    if max_bytes == 0 || max_bytes < pool.memory_size.bytes_of(capacity_bytes) {
        bail!(
            INVALID_PARAMETER_VALUE,
            "MAXMEMORYSIZE must be more than 0, and no less than MEMORYSIZE"
        );
    }
    Ok(())
}

/// Checks that this node can reserve the memory of all pools together.
fn check_reservations(cx: &mut StatementContext) -> Result<()> {
    let catalog = cx.catalog()?;
    let capacity_bytes = cx.engine().workload.capacity_bytes();
    let mut reserved_bytes: u64 = 0;
    for (_, pool) in catalog.objects().pools() {
        reserved_bytes = reserved_bytes.saturating_add(pool.memory_size.bytes_of(capacity_bytes));
    }
    let reservable_bytes = capacity_bytes / 100 * RESERVABLE_PERCENT;
    if reserved_bytes > reservable_bytes {
        let message = format!(
            "the pools' MEMORYSIZE adds up to {}, and only {} can be reserved",
            ByteSize(reserved_bytes),
            ByteSize(reservable_bytes)
        );
        return Err(SqlState::INVALID_PARAMETER_VALUE
            .error(message)
            .with_hint("Use MAXMEMORYSIZE, or raise --memory-limit."));
    }
    Ok(())
}
