//! `SHOW`.

use covey_planner::bind::ResultColumn;
use covey_sql::error::Result;

use super::Session;
use crate::context::text_columns;

/// The result of a `SHOW`.
pub(super) struct ShownSettings {
    pub(super) columns: Vec<ResultColumn>,
    /// This holds the values of each column.
    pub(super) values: Vec<Vec<String>>,
}

impl Session {
    /// Shows a setting, or all of them if no name is given.
    pub(super) fn show(&self, name: Option<&str>) -> Result<ShownSettings> {
        let Some(name) = name else {
            return Ok(self.show_all());
        };
        let (name, value) = self.state.settings.show(name)?;
        Ok(ShownSettings {
            columns: text_columns(&[&name]),
            values: vec![vec![value]],
        })
    }

    fn show_all(&self) -> ShownSettings {
        let mut names = Vec::new();
        let mut values = Vec::new();
        for (name, value) in self.state.settings.all(false) {
            names.push(name.to_owned());
            values.push(value);
        }
        let descriptions = vec![String::new(); names.len()];
        ShownSettings {
            columns: text_columns(&["name", "setting", "description"]),
            values: vec![names, values, descriptions],
        }
    }
}
