//! Functions that read or change the session, or signal another.

use std::net::IpAddr;
use std::time::Duration;

use covey_exec::functions::library::argument::Moment;
use covey_exec::functions::library::{Builtin, builtins};
use covey_planner::rights::denied;
use covey_planner::settings::Settings;
use covey_sql::error::{Result, SqlState};
use covey_storage::ids::ObjectId;

use crate::backend::Signal;
use crate::pg_catalog::Viewpoint;

pub(super) fn all() -> Vec<Builtin> {
    builtins! {
        "current_setting"(name: &str, of: &Viewpoint) -> String { settings(of)?.show(name)?.1 }
        "current_setting"(name: &str, may_be_missing: bool, of: &Viewpoint) -> Option<String> {
            settings(of)?.show(name).map(|(_, value)| Some(value)).or_else(|error| if may_be_missing { Ok(None) } else { Err(error) })?
        }
        "set_config"(name: &str, value: Option<&str>, is_local: Option<bool>, of: &Viewpoint) -> String {
            let mut changed = settings(of)?;
            value.iter().try_for_each(|value| changed.set(name, value))?;
            of.backend.setting_changes.lock().insert(name.to_lowercase(), (value.map(String::from), is_local == Some(true)));
            value.map_or(&Settings::default(), |_| &changed).show(name).map(|(_, value)| value).unwrap_or_default()
        }

        "pg_backend_pid"(of: &Viewpoint) -> i32 { of.backend.pid }
        "pg_is_in_recovery"() -> bool { false }
        "pg_postmaster_start_time"(of: &Viewpoint) -> Moment { Moment(of.engine.started_micros) }
        "inet_client_addr"(of: &Viewpoint) -> IpAddr { of.backend.activity.lock().client.ip() }
        "inet_client_port"(of: &Viewpoint) -> i32 { of.backend.activity.lock().client.port().into() }
        "inet_server_addr"(of: &Viewpoint) -> IpAddr { of.backend.activity.lock().server.ip() }
        "inet_server_port"(of: &Viewpoint) -> i32 { of.backend.activity.lock().server.port().into() }
        // Pools call it. No session holds such a lock, since none can be taken.
        "pg_advisory_unlock_all"() -> () {}

        "pg_sleep"(seconds: f64, of: &Viewpoint) -> () {
            let time = Duration::try_from_secs_f64(seconds.clamp(0.0, i32::MAX.into())).unwrap_or_default();
            wait(of, async { tokio::time::sleep(time).await; Ok(()) })?
        }
        "pg_cancel_backend"(pid: i32, of: &Viewpoint) -> bool { wait(of, signal(of, pid, Signal::Cancel { secret: None }))? }
        "pg_terminate_backend"(pid: i32, of: &Viewpoint) -> bool { wait(of, signal(of, pid, Signal::Terminate))? }
        "pg_terminate_backend"(pid: i32, patience_millis: i64, of: &Viewpoint) -> bool {
            let is_gone = async {
                while of.engine.activities().await?.iter().any(|(_, other)| other.pid == pid) {
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
                Ok(true)
            };
            let patience = Duration::from_millis(patience_millis.clamp(0, i32::MAX.into()).unsigned_abs());
            wait(of, signal(of, pid, Signal::Terminate))?
                && (patience.is_zero() || wait(of, async { tokio::time::timeout(patience, is_gone).await.unwrap_or(Ok(false)) })?)
        }
    }
}

/// With what the statement has changed so far.
fn settings(of: &Viewpoint) -> Result<Settings> {
    let (mut settings, changes) = (of.settings.clone(), of.backend.setting_changes.lock());
    changes.iter().try_for_each(|(name, (value, _))| {
        value.iter().try_for_each(|value| settings.set(name, value))
    })?;
    Ok(settings)
}

/// Gives up when the statement is over.
fn wait<T>(of: &Viewpoint, work: impl Future<Output = Result<T>>) -> Result<T> {
    let statement = of.backend.statement.lock().clone();
    let outcome = tokio::task::block_in_place(|| {
        tokio::runtime::Handle::current().block_on(statement.run_until_cancelled(work))
    });
    outcome.unwrap_or_else(|| {
        Err(SqlState::QUERY_CANCELED.error("canceling statement due to user request"))
    })
}

/// False if there is no such session.
async fn signal(of: &Viewpoint, pid: i32, signal: Signal) -> Result<bool> {
    let Some((_, target)) = of
        .engine
        .activities()
        .await?
        .into_iter()
        .find(|(_, other)| other.pid == pid)
    else {
        return Ok(false);
    };
    if of.rights.of(Some(target.user)).is_superuser() {
        of.rights.check_superuser("signal a superuser's session")?;
    } else if !of.rights.acts_as(target.user) && !of.rights.acts_as(ObjectId::SIGNAL_BACKEND) {
        return Err(denied(
            "must be a member of the role whose session is signalled, or of pg_signal_backend",
        ));
    }
    of.engine.signal(pid, signal).await.map(|()| true)
}
