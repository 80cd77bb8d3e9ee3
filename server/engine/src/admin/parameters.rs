//! Changes the configuration parameters, which hold for the whole cluster.

use covey_planner::settings::parameter_named;
use covey_sql::error::{Result, SqlState};
use covey_storage::catalog::Change;

use crate::context::StatementContext;

/// Sets parameters by name, all in one commit. No value means the default.
pub(crate) async fn set_parameters(
    cx: &mut StatementContext<'_>,
    command: &str,
    values: &[(String, Option<String>)],
) -> Result<()> {
    let rights = cx.rights()?;
    rights.check_superuser("change a configuration parameter")?;
    cx.check_writable(command)?;
    let changes = values
        .iter()
        .map(|(name, value)| parameter_change(name, value.as_deref()))
        .collect::<Result<_>>()?;
    let storage = cx.storage();
    let writer = Some(storage.incarnation);
    storage.log.commit(writer, changes).await?;
    Ok(())
}

pub(super) async fn set(
    cx: &mut StatementContext<'_>,
    name: &str,
    value: Option<&str>,
) -> Result<String> {
    let values = [(name.to_owned(), value.map(String::from))];
    set_parameters(cx, "set_config_parameter()", &values).await?;
    Ok("Parameter set successfully".into())
}

pub(super) async fn clear(cx: &mut StatementContext<'_>, name: &str) -> Result<String> {
    let values = [(name.to_owned(), None)];
    set_parameters(cx, "clear_config_parameter()", &values).await?;
    Ok("Parameter cleared successfully".into())
}

/// Checks a parameter's name and value, and gives the change that sets it.
fn parameter_change(name: &str, text: Option<&str>) -> Result<Change> {
    let parameter = parameter_named(name)?;
    let Some(text) = text else {
        return Ok(Change::SetParameter(parameter, None));
    };
    let allowed = parameter.allowed();
    if let Ok(value) = text.trim().parse()
        && allowed.contains(&value)
    {
        return Ok(Change::SetParameter(parameter, Some(value)));
    }
    let name = parameter.name();
    let message = format!("invalid value for parameter \"{name}\": \"{text}\"");
    let min = allowed.start();
    let max = allowed.end();
    Err(SqlState::INVALID_PARAMETER_VALUE
        .error(message)
        .with_hint(format!("Give a whole number from {min} to {max}.")))
}
