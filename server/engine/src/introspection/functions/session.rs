//! Functions that read or change the session, or signal another.

use std::net::SocketAddr;
use std::time::Duration;

use covey_exec::functions::declaration::values::TimestampTz;
use covey_exec::functions::declaration::{Effect, Function};
use covey_planner::rights::denied;
use covey_planner::settings::Settings;
use covey_sql::error::{Result, SqlState};
use covey_storage::ids::ObjectId;
use tokio::runtime::Handle;

use crate::backend::{SettingChange, Signal};
use crate::introspection::pg_catalog::Viewpoint;

/// How often `pg_terminate_backend` asks whether the session has ended.
const POLL_INTERVAL: Duration = Duration::from_millis(10);

pub(super) static FUNCTIONS: &[&Function] = &[
    &Function::row("current_setting", &current_setting),
    &Function::row("current_setting", &current_setting_or_null),
    &Function::row("set_config", &set_config)
        .with_effect(Effect::ChangesSession)
        .seldom_fails(),
    &Function::row("pg_backend_pid", &|viewpoint: &Viewpoint| {
        viewpoint.backend.pid
    }),
    &Function::row("pg_is_in_recovery", &|| false).stable(),
    &Function::row("pg_postmaster_start_time", &|viewpoint: &Viewpoint| {
        TimestampTz(viewpoint.engine.started_micros)
    }),
    &Function::row("inet_client_addr", &|viewpoint: &Viewpoint| {
        client_address(viewpoint).ip()
    }),
    &Function::row("inet_client_port", &|viewpoint: &Viewpoint| {
        i32::from(client_address(viewpoint).port())
    }),
    &Function::row("inet_server_addr", &|viewpoint: &Viewpoint| {
        server_address(viewpoint).ip()
    }),
    &Function::row("inet_server_port", &|viewpoint: &Viewpoint| {
        i32::from(server_address(viewpoint).port())
    }),
    // Pools call it. No session holds such a lock, since none can be taken.
    &Function::row("pg_advisory_unlock_all", &|| ()).stable(),
    &Function::row("pg_sleep", &sleep)
        .with_effect(Effect::Waits)
        .seldom_fails(),
    &Function::row("pg_cancel_backend", &cancel)
        .with_effect(Effect::Signals)
        .seldom_fails(),
    &Function::row("pg_terminate_backend", &terminate)
        .with_effect(Effect::Signals)
        .seldom_fails(),
    &Function::row("pg_terminate_backend", &terminate_and_wait)
        .with_effect(Effect::Signals)
        .seldom_fails(),
];

fn client_address(viewpoint: &Viewpoint) -> SocketAddr {
    viewpoint.backend.activity.lock().client
}

fn server_address(viewpoint: &Viewpoint) -> SocketAddr {
    viewpoint.backend.activity.lock().server
}

/// Gives the session's settings, with what the statement has changed so far.
fn current_settings(viewpoint: &Viewpoint) -> Result<Settings> {
    let mut settings = viewpoint.settings.clone();
    for (name, change) in viewpoint.backend.setting_changes.lock().iter() {
        if let Some(value) = &change.value {
            settings.set(name, value)?;
        }
    }
    Ok(settings)
}

fn shown_value(settings: &Settings, name: &str) -> Result<String> {
    let (_, value) = settings.show(name)?;
    Ok(value)
}

fn current_setting(name: &str, viewpoint: &Viewpoint) -> Result<String> {
    shown_value(&current_settings(viewpoint)?, name)
}

fn current_setting_or_null(
    name: &str,
    may_be_missing: bool,
    viewpoint: &Viewpoint,
) -> Result<Option<String>> {
    match shown_value(&current_settings(viewpoint)?, name) {
        Ok(value) => Ok(Some(value)),
        Err(_) if may_be_missing => Ok(None),
        Err(error) => Err(error),
    }
}

/// Notes a change, which the session makes when the statement ends. NULL resets the setting.
fn set_config(
    name: &str,
    value: Option<&str>,
    is_local: Option<bool>,
    viewpoint: &Viewpoint,
) -> Result<String> {
    let mut settings = current_settings(viewpoint)?;
    match value {
        Some(value) => settings.set(name, value)?,
        None => settings = Settings::default(),
    }
    let change = SettingChange {
        value: value.map(String::from),
        is_local: is_local == Some(true),
    };
    let mut changes = viewpoint.backend.setting_changes.lock();
    changes.insert(name.to_lowercase(), change);
    Ok(shown_value(&settings, name).unwrap_or_default())
}

/// Blocks the thread until the work is done, or the statement is cancelled.
fn block_on<T>(viewpoint: &Viewpoint, work: impl Future<Output = T>) -> Result<T> {
    let statement = viewpoint.backend.statement.lock().clone();
    let cancellable = statement.run_until_cancelled(work);
    let outcome = tokio::task::block_in_place(|| Handle::current().block_on(cancellable));
    outcome.ok_or_else(|| SqlState::QUERY_CANCELED.error("canceling statement due to user request"))
}

fn sleep(seconds: f64, viewpoint: &Viewpoint) -> Result<()> {
    let seconds = seconds.clamp(0.0, i32::MAX.into());
    let duration = Duration::try_from_secs_f64(seconds).unwrap_or_default();
    block_on(viewpoint, tokio::time::sleep(duration))
}

fn cancel(pid: i32, viewpoint: &Viewpoint) -> Result<bool> {
    let cancel = Signal::Cancel { secret: None };
    block_on(viewpoint, send_signal(viewpoint, pid, cancel))?
}

fn terminate(pid: i32, viewpoint: &Viewpoint) -> Result<bool> {
    block_on(viewpoint, send_signal(viewpoint, pid, Signal::Terminate))?
}

/// Gives false if the session has not ended within the timeout. A timeout of 0 does not wait.
fn terminate_and_wait(pid: i32, timeout_millis: i64, viewpoint: &Viewpoint) -> Result<bool> {
    if !terminate(pid, viewpoint)? {
        return Ok(false);
    }
    let timeout = Duration::from_millis(timeout_millis.clamp(0, i32::MAX.into()).unsigned_abs());
    if timeout.is_zero() {
        return Ok(true);
    }
    let waiting = tokio::time::timeout(timeout, wait_until_ended(viewpoint, pid));
    let Ok(ended) = block_on(viewpoint, waiting)? else {
        return Ok(false);
    };
    ended?;
    Ok(true)
}

async fn wait_until_ended(viewpoint: &Viewpoint, pid: i32) -> Result<()> {
    while user_of_session(viewpoint, pid).await?.is_some() {
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    Ok(())
}

/// Gives the user of a session on any node, or `None` if there is no such session.
async fn user_of_session(viewpoint: &Viewpoint, pid: i32) -> Result<Option<ObjectId>> {
    let activities = viewpoint.engine.activities().await?;
    let found = activities.into_iter().find(|(_, other)| other.pid == pid);
    Ok(found.map(|(_, activity)| activity.user))
}

/// Gives false if there is no such session.
async fn send_signal(viewpoint: &Viewpoint, pid: i32, signal: Signal) -> Result<bool> {
    let Some(user) = user_of_session(viewpoint, pid).await? else {
        return Ok(false);
    };
    let rights = &viewpoint.rights;
    if rights.for_role(Some(user)).is_superuser() {
        rights.check_superuser("signal a superuser's session")?;
    } else if !rights.acts_as(user) && !rights.acts_as(ObjectId::SIGNAL_BACKEND) {
        return Err(denied(
            "must be a member of the role whose session is signalled, or of pg_signal_backend",
        ));
    }
    viewpoint.engine.signal(pid, signal).await?;
    Ok(true)
}
