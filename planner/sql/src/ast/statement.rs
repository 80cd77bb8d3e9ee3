//! Statements, other than those that define objects or change rows.

use std::sync::Arc;

use covey_storage::catalog::GroupMember;
use serde::{Deserialize, Serialize};

use super::{Define, Expr, Modify, ObjectName, Query, TypeName};
use crate::error::Error;
use crate::explain_options::ExplainOptions;
use crate::lexer::Span;
use crate::types::Style;

/// A parsed statement. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Statement {
    pub kind: Arc<Kind>,
    /// The whole text that the statement is part of.
    pub source: Arc<str>,
    pub span: Span,
    /// A prepared statement reads its literals in the style that the session had then.
    pub literal_style: Option<Style>,
}

impl Statement {
    pub fn text(&self) -> &str {
        &self.source[self.span.range()]
    }

    pub fn ends_transaction(&self) -> bool {
        matches!(*self.kind, Kind::Control(Control::End { .. }))
    }

    pub fn commits(&self) -> bool {
        matches!(
            *self.kind,
            Kind::Control(Control::End { commits: true, .. })
        )
    }

    /// Whether it changes data, and can be run again if its commit meets a conflict.
    pub fn is_repeatable_write(&self) -> bool {
        matches!(*self.kind, Kind::Modify(_) | Kind::Define(_))
    }
}

#[derive(Debug)]
pub enum Kind {
    Query(Box<Query>, Moment),
    Modify(Box<Modify>),
    Define(Define),
    Copy(Copy),
    Explain {
        options: ExplainOptions,
        statement: Statement,
    },
    Set {
        name: String,
        /// No value means the default.
        value: Option<String>,
        is_local: bool,
    },
    /// No name means all settings.
    Reset(Option<String>),
    /// No name means all settings.
    Show(Option<String>),
    Manage(Manage),
    Arrange(Arrange),
    /// `ALTER DATABASE DEFAULT`. No value means the default.
    SetParameters(Vec<(String, Option<String>)>),
    Control(Control),
    Prepare {
        name: String,
        types: Vec<TypeName>,
        statement: Statement,
    },
    Execute {
        name: String,
        args: Vec<Expr>,
    },
    Declare(Declare),
    Fetch(Fetch),
    /// No name means all prepared statements.
    Deallocate(Option<String>),
    /// No name means all cursors.
    Close(Option<String>),
    Discard(Discarded),
    Unlisten,
    Lock {
        names: Vec<ObjectName>,
        mode: LockMode,
    },
    /// `ANALYZE` or `VACUUM`, whose work is always being done.
    Upkeep {
        tag: &'static str,
        names: Vec<ObjectName>,
    },
    /// A statement that follows the grammar, but asks for what covey does not do or for what makes
    /// no sense. It fails when its turn comes, so those before it in the text still run.
    Refused(Error),
}

/// The modes of `LOCK TABLE` are grouped by what they need and what they do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LockMode {
    /// `ACCESS SHARE` is the only mode for which the privilege to read is enough.
    AccessShare,
    /// The other modes that let writers in are those weaker than `SHARE`.
    AllowsWriters,
    ExcludesWriters,
}

/// The state of the database that a query reads.
#[derive(Debug)]
pub enum Moment {
    Now,
    Epoch(i64),
    LatestEpoch,
    Time(String),
}

#[derive(Debug)]
pub struct Copy {
    pub subject: CopySubject,
    pub direction: CopyDirection,
    /// A path or a URL. `None` stands for the client.
    pub location: Option<String>,
    /// Each option has its lowercase name. The old syntax is turned into the new.
    pub options: Vec<(String, OptionValue)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CopyDirection {
    /// `COPY FROM` loads rows into a table.
    From,
    /// `COPY TO` writes rows out.
    To,
}

#[derive(Debug)]
pub enum CopySubject {
    Table {
        name: ObjectName,
        /// No columns means all of them.
        columns: Vec<String>,
    },
    Query(Box<Query>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum OptionValue {
    Absent,
    Text(String),
    Columns(Vec<String>),
    AllColumns,
}

/// Each of these functions changes the cluster, so a query that only calls one is a [`Manage`].
pub const MANAGEMENT_FUNCTIONS: [&str; 22] = [
    "analyze_statistics",
    "cancel_rebalance_cluster",
    "clear_config_parameter",
    "clear_data_depot",
    "clear_depot_pin_policy_table",
    "designer_deploy",
    "do_tm_task",
    "drop_partitions",
    "export_objects",
    "load_time_zones",
    "make_ahm_now",
    "mark_design_ksafe",
    "purge",
    "purge_table",
    "rebalance_cluster",
    "rebalance_shards",
    "refresh",
    "remove_node",
    "reshard_database",
    "set_config_parameter",
    "set_depot_pin_policy_table",
    "start_refresh",
];

#[derive(Debug)]
pub struct Manage {
    pub function: String,
    pub args: Vec<Expr>,
    /// The name of the result's column.
    pub column: String,
}

/// A statement about nodes and fault groups.
#[derive(Debug)]
pub enum Arrange {
    SetEphemeral { node: String, is_ephemeral: bool },
    CreateGroup(String),
    DropGroup(String),
    AddMember(String, GroupMember),
    DropMember(String, GroupMember),
}

impl Arrange {
    pub fn tag(&self) -> &'static str {
        match self {
            Self::SetEphemeral { .. } => "ALTER NODE",
            Self::CreateGroup(_) => "CREATE FAULT GROUP",
            Self::DropGroup(_) => "DROP FAULT GROUP",
            Self::AddMember(..) | Self::DropMember(..) => "ALTER FAULT GROUP",
        }
    }
}

/// The names of the settings that a transaction's modes stand for, each with its value.
pub type Modes = Vec<(&'static str, &'static str)>;

/// A statement that begins, ends or sets up a transaction.
#[derive(Debug)]
pub enum Control {
    Begin {
        modes: Modes,
        tag: &'static str,
    },
    SetTransaction(Modes),
    /// `SET SESSION CHARACTERISTICS`.
    SetDefaults(Modes),
    End {
        commits: bool,
        chains: bool,
    },
    Savepoint(String),
    Release(String),
    RollBackTo(String),
}

#[derive(Debug)]
pub struct Declare {
    pub name: String,
    pub is_binary: bool,
    /// It is `None` if the statement says neither `SCROLL` nor `NO SCROLL`.
    pub scrolls: Option<bool>,
    pub is_held: bool,
    pub query: Box<Query>,
}

#[derive(Debug)]
pub struct Fetch {
    pub cursor: String,
    pub direction: Direction,
    /// It is false for `MOVE`.
    pub gives_rows: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Direction {
    /// So many rows, backward if the count is negative.
    Each(i64),
    /// One row, counted from the start, or from the end if the count is negative.
    Absolute(i64),
    Relative(i64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Discarded {
    All,
    Plans,
    Sequences,
    Temp,
}
