//! What a part of a statement inherits from the parts around it.
//!
//! A [`Mode`] never changes. To bind a part in another mode, pass that mode to
//! [`Binder::in_mode`], which keeps it in force for just that call, whether or not the call fails.
//! Only this module can reach the stack of modes, so no mode can outlast its part.

use std::sync::Arc;

use covey_sql::error::Result;
use covey_sql::types::Style;

use super::Binder;
use super::naming::Naming;
use crate::rights::Rights;

#[derive(Clone)]
pub(super) struct Mode<'a> {
    pub(super) naming: Naming,
    /// The style in which casts and functions read and write values.
    pub(super) style: &'a Style,
    /// Within a view, the rights of its owner take the place of the user's.
    pub(super) owner_rights: Option<Arc<Rights>>,
    /// Whether the part is in a definition that is being stored, or in a view which that reads.
    pub(super) is_defining: bool,
    /// Whether the part is in a query that has `FOR UPDATE` or the like.
    pub(super) is_locking: bool,
    /// Whether the part is in a table's `PARTITION BY`. There a function of timestamps takes a date
    /// as a timestamp with no time zone, as it does in Vertica.
    pub(super) is_partitioning: bool,
    /// Whether the part is the default of an identity column, which needs no privilege on its
    /// sequence.
    pub(super) fills_identity: bool,
}

pub(super) struct ModeStack<'a> {
    statement: Mode<'a>,
    /// The mode of the innermost part is last.
    nested: Vec<Mode<'a>>,
}

impl<'a> ModeStack<'a> {
    pub(super) fn new(session_style: &'a Style) -> Self {
        let statement = Mode {
            naming: Naming::Current,
            style: session_style,
            owner_rights: None,
            is_defining: false,
            is_locking: false,
            is_partitioning: false,
            fills_identity: false,
        };
        Self {
            statement,
            nested: Vec::new(),
        }
    }
}

impl<'a> Binder<'a> {
    /// Gives the mode of the part that is being bound.
    pub(super) fn mode(&self) -> &Mode<'a> {
        self.modes.nested.last().unwrap_or(&self.modes.statement)
    }

    pub(super) fn style(&self) -> &'a Style {
        self.mode().style
    }

    /// Binds a part, and all that lies within it, in this mode.
    pub(super) fn in_mode<T>(
        &mut self,
        mode: Mode<'a>,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.modes.nested.push(mode);
        let bound = bind(self);
        self.modes.nested.pop();
        bound
    }
}
