//! Spreads the files of a load over the nodes.
//!
//! Each node reads its own files, and sends their rows to the shards' writers.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use covey_exec::operators::Codec;
use covey_exec::peer::Peer;
use covey_planner::bind::RowRules;
use covey_planner::place::Team;
use covey_planner::plan::Costs;
use covey_sql::ast::{CopyDirection, OptionValue};
use covey_sql::error::{Error, Result};
use covey_sql::types::Style;
use covey_storage::catalog::Table;
use covey_storage::container::Loaded;
use covey_storage::external::{File, Store};
use covey_storage::ids::{NodeId, ShardId, Version};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExpr;
use datafusion_proto::physical_plan::from_proto::parse_physical_expr;
use datafusion_proto::physical_plan::to_proto::serialize_physical_expr;
use datafusion_proto::protobuf::PhysicalExprNode;
use itertools::Itertools;
use prost::Message;
use serde::{Deserialize, Serialize};

use super::{Format, Layout, Loader, Tally};
use crate::cluster::{Engine, Request};
use crate::introspection::function_registry;
use crate::run::Runner;

/// Loads files on this node and on those that serve the session.
pub(crate) async fn load_files(
    runner: &Runner,
    begun: Version,
    loader: &Loader,
    options: &[(String, OptionValue)],
    files: Vec<File>,
) -> Result<(Loaded, Tally)> {
    let Runner {
        engine,
        team,
        participation,
        ..
    } = runner;
    if loader.needs_session {
        return loader.load_files(engine, team, begun, &files).await;
    }
    let shipped_loader = ShippedLoader::new(loader, options)?;
    let readers = std::iter::once(engine.storage.node)
        .chain(participation.nodes.values().copied())
        .unique();
    let mut loads = Vec::new();
    for assignment in assign_files(files, readers) {
        let request = LoadFiles {
            loader: shipped_loader.clone(),
            begun,
            writers: participation.nodes.clone(),
            files: assignment.files,
        };
        loads.push(load_on(engine, team, loader, assignment.reader, request));
    }
    let mut loaded = Loaded::default();
    let mut tally = Tally::default();
    for (node_loaded, node_tally) in futures::future::try_join_all(loads).await? {
        loaded.merge(node_loaded);
        tally.add(node_tally, &loader.layout.format)?;
    }
    Ok((loaded, tally))
}

/// The files that one node is to read.
struct Assignment {
    reader: NodeId,
    files: Vec<File>,
    size_bytes: u64,
}

/// Gives each file, from the largest down, to the reader that has the fewest bytes. A reader that
/// gets none is left out.
fn assign_files(mut files: Vec<File>, readers: impl Iterator<Item = NodeId>) -> Vec<Assignment> {
    let mut assignments = Vec::new();
    for reader in readers {
        assignments.push(Assignment {
            reader,
            files: Vec::new(),
            size_bytes: 0,
        });
    }
    files.sort_by_key(|file| Reverse(file.size_bytes));
    for file in files {
        let lightest = assignments
            .iter_mut()
            .min_by_key(|assignment| assignment.size_bytes);
        if let Some(lightest) = lightest {
            lightest.size_bytes += file.size_bytes;
            lightest.files.push(file);
        }
    }
    assignments.retain(|assignment| !assignment.files.is_empty());
    assignments
}

/// Has `reader` load the request's files. This node loads them if that one does not see them.
async fn load_on(
    engine: &Arc<Engine>,
    team: &Team,
    loader: &Loader,
    reader: NodeId,
    request: LoadFiles,
) -> Result<(Loaded, Tally)> {
    if reader != engine.storage.node
        && let Some(node) = team.cluster.node(reader)
    {
        let zone_rules = loader.layout.style.zone_rules;
        engine
            .send_zone_rules(zone_rules, &[Peer::of(node)])
            .await?;
        match engine.ask(node, &request).await? {
            LoadFilesReply::Done { loaded, tally } => return Ok((loaded, tally)),
            LoadFilesReply::FilesNotSeen => {}
        }
    }
    loader
        .load_files(engine, team, request.begun, &request.files)
        .await
}

/// Asks a node to do its part of a load.
#[derive(Serialize, Deserialize)]
pub(crate) struct LoadFiles {
    loader: ShippedLoader,
    begun: Version,
    /// The node that writes each shard's rows.
    writers: BTreeMap<ShardId, NodeId>,
    files: Vec<File>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum LoadFilesReply {
    Done {
        loaded: Loaded,
        tally: Tally,
    },
    /// The node does not see the same files, as when they are on the initiator's own disk.
    FilesNotSeen,
}

impl Request for LoadFiles {
    const METHOD: &str = "LoadFiles";
    type Reply = LoadFilesReply;

    async fn answer(&self, engine: &Engine) -> Result<LoadFilesReply> {
        if !sees_same_files(&self.files).await? {
            return Ok(LoadFilesReply::FilesNotSeen);
        }
        let engine = engine.arc()?;
        engine.storage.log.latest().await?;
        let team = Team::new(
            engine.me.clone(),
            engine.cluster(),
            &self.writers,
            Costs::DEFAULT,
        );
        tracing::debug!("loading {} files for another node", self.files.len());
        let loader = self.loader.unpack(&engine.state.task_ctx())?;
        // Unboxed, this large future would be part of every request's.
        let load = Box::pin(loader.load_files(&engine, &team, self.begun, &self.files));
        let (loaded, tally) = load.await?;
        Ok(LoadFilesReply::Done { loaded, tally })
    }
}

async fn sees_same_files(files: &[File]) -> Result<bool> {
    let Some(first) = files.first() else {
        return Ok(true);
    };
    let store = Store::of(&first.location)?;
    for file in files {
        match store.file(&file.location).await {
            Ok(Some(seen)) if seen.is_same_as(file) => {}
            _ => return Ok(false),
        }
    }
    Ok(true)
}

/// A [`Loader`], in the form in which it is sent to another node.
#[derive(Clone, Serialize, Deserialize)]
struct ShippedLoader {
    table: Arc<Table>,
    column_positions: Vec<usize>,
    options: Vec<(String, OptionValue)>,
    style: Style,
    defaults: Vec<Option<ShippedExpr>>,
    checks: Vec<ShippedCheck>,
    partition: Option<ShippedExpr>,
}

#[derive(Clone, Serialize, Deserialize)]
struct ShippedCheck {
    name: String,
    /// The predicate that is true for the rows that break the constraint.
    breach: ShippedExpr,
}

#[derive(Clone, Serialize, Deserialize)]
struct ShippedExpr {
    protobuf: Vec<u8>,
}

impl ShippedLoader {
    fn new(loader: &Loader, options: &[(String, OptionValue)]) -> Result<Self> {
        let mut defaults = Vec::new();
        for default in &loader.defaults {
            defaults.push(default.as_ref().map(ShippedExpr::new).transpose()?);
        }
        let mut checks = Vec::new();
        for (name, breach) in &loader.rules.breaches {
            checks.push(ShippedCheck {
                name: name.clone(),
                breach: ShippedExpr::new(breach)?,
            });
        }
        let partition = loader.rules.partition.as_ref().map(ShippedExpr::new);
        Ok(Self {
            table: loader.layout.table.without_rows().into(),
            column_positions: loader.layout.column_positions.clone(),
            options: options.to_vec(),
            style: loader.layout.style,
            defaults,
            checks,
            partition: partition.transpose()?,
        })
    }

    fn unpack(&self, context: &TaskContext) -> Result<Loader> {
        let columns = &self.table.definition.columns;
        let fields = columns
            .iter()
            .map(|column| Field::new(&column.name, column.sql_type.arrow(), true));
        let schema = Arc::new(Schema::new(fields.collect_vec()));
        let unpack = |expr: &ShippedExpr| expr.unpack(context, &schema);

        let mut defaults = Vec::new();
        for default in &self.defaults {
            defaults.push(default.as_ref().map(unpack).transpose()?);
        }
        let mut breaches = Vec::new();
        for check in &self.checks {
            breaches.push((check.name.clone(), unpack(&check.breach)?));
        }
        let partition = self.partition.as_ref().map(unpack).transpose()?;
        Ok(Loader {
            layout: self.layout()?.into(),
            defaults,
            rules: RowRules {
                table: self.table.clone(),
                schema,
                breaches,
                partition,
            },
            needs_session: false,
        })
    }

    fn layout(&self) -> Result<Layout> {
        let columns = &self.table.definition.columns;
        let copied_names = self
            .column_positions
            .iter()
            .map(|&position| columns[position].name.as_str())
            .collect_vec();
        Ok(Layout {
            table: self.table.clone(),
            column_positions: self.column_positions.clone(),
            format: Format::new(&self.options, &copied_names, CopyDirection::From)?,
            style: self.style,
            file: None,
        })
    }
}

impl ShippedExpr {
    fn new(expr: &Arc<dyn PhysicalExpr>) -> Result<Self> {
        let protobuf = serialize_physical_expr(expr, &Codec::default())?.encode_to_vec();
        Ok(Self { protobuf })
    }

    fn unpack(&self, context: &TaskContext, schema: &Schema) -> Result<Arc<dyn PhysicalExpr>> {
        let node = PhysicalExprNode::decode(&self.protobuf[..]).map_err(Error::bug)?;
        let codec = Codec::new(function_registry().clone());
        Ok(parse_physical_expr(&node, context, schema, &codec)?)
    }
}
