//! The nodes share the files of a load. Each reads its own, and sends their rows to the shards' writers.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use covey_exec::operators::Codec;
use covey_exec::peer::Peer;
use covey_planner::bind::RowRules;
use covey_planner::place::Team;
use covey_planner::plan::Costs;
use covey_sql::error::{Error, Result};
use covey_sql::syntax::OptionValue;
use covey_sql::types::Style;
use covey_storage::catalog::Table;
use covey_storage::container::Loaded;
use covey_storage::external::{File, Place};
use covey_storage::ids::{NodeId, ShardId, Version};
use datafusion::physical_expr::PhysicalExpr;
use datafusion_proto::physical_plan::from_proto::parse_physical_expr;
use datafusion_proto::physical_plan::to_proto::serialize_physical_expr;
use datafusion_proto::protobuf::PhysicalExprNode;
use itertools::Itertools;
use prost::Message;
use serde::{Deserialize, Serialize};

use super::{Format, Layout, Loader, Tally};
use crate::cluster::{Ask, Participation};
use crate::engine::Engine;

/// One node's part of a load, with all that it needs to make a [`Loader`].
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Share {
    table: Arc<Table>,
    places: Vec<usize>,
    options: Vec<(String, OptionValue)>,
    style: Style,
    defaults: Vec<Option<Vec<u8>>>,
    checks: Vec<(String, Vec<u8>)>,
    partition: Option<Vec<u8>>,
    begun: Version,
    writers: BTreeMap<ShardId, NodeId>,
    files: Vec<File>,
}

pub(crate) async fn load_files(
    engine: &Arc<Engine>,
    (team, participation): (&Team, &Participation),
    begun: Version,
    loader: &Loader,
    options: &[(String, OptionValue)],
    files: Vec<File>,
) -> Result<(Loaded, Tally)> {
    if loader.needs_session {
        return loader.load_files(engine, team, begun, &files).await;
    }
    let encode = |expr: &Arc<dyn PhysicalExpr>| {
        Ok::<_, Error>(serialize_physical_expr(expr, &Codec)?.encode_to_vec())
    };
    let common = Share {
        table: loader.layout.table.without_rows().into(),
        places: loader.layout.places.clone(),
        options: options.to_vec(),
        style: loader.layout.style,
        defaults: loader
            .defaults
            .iter()
            .map(|default| default.as_ref().map(encode).transpose())
            .try_collect()?,
        checks: loader
            .rules
            .breaches
            .iter()
            .map(|(name, breach)| encode(breach).map(|bytes| (name.clone(), bytes)))
            .try_collect()?,
        partition: loader.rules.partition.as_ref().map(encode).transpose()?,
        begun,
        writers: participation.nodes.clone(),
        files: Vec::new(),
    };
    let readers = [engine.storage.node]
        .into_iter()
        .chain(participation.nodes.values().copied())
        .unique()
        .collect_vec();
    let mut loads = Vec::new();
    for (node, files) in readers
        .iter()
        .zip(deal(files, readers.len()))
        .filter(|(_, files)| !files.is_empty())
    {
        let (other, common) = (
            team.cluster
                .node(*node)
                .filter(|other| other.id != engine.storage.node),
            &common,
        );
        loads.push(async move {
            let elsewhere = match other {
                Some(other) => {
                    engine
                        .send_zone_rules(common.style.zone_rules, &[Peer::of(other)])
                        .await?;
                    engine
                        .ask(
                            other,
                            &Ask::LoadFiles(Box::new(Share {
                                files: files.clone(),
                                ..common.clone()
                            })),
                        )
                        .await?
                }
                None => None,
            };
            if let Some(done) = elsewhere {
                Ok(done)
            } else {
                loader.load_files(engine, team, begun, &files).await
            }
        });
    }
    let (mut loaded, mut tally) = (Loaded::default(), Tally::default());
    for (more, left_out) in futures::future::try_join_all(loads).await? {
        loaded.merge(more);
        tally.add(left_out, &loader.layout.format)?;
    }
    Ok((loaded, tally))
}

/// The largest first, each to the hand that has the fewest bytes.
fn deal(files: Vec<File>, hand_count: usize) -> impl Iterator<Item = Vec<File>> {
    let mut hands = vec![(0, Vec::new()); hand_count];
    for file in files
        .into_iter()
        .sorted_by_key(|file| Reverse(file.size_bytes))
    {
        if let Some((bytes, hand)) = hands.iter_mut().min_by_key(|(bytes, _)| *bytes) {
            *bytes += file.size_bytes;
            hand.push(file);
        }
    }
    hands.into_iter().map(|(_, hand)| hand)
}

impl Share {
    /// `None` if this node does not see the same files, as when they are on the initiator's own disk.
    pub(crate) async fn load(&self, engine: &Arc<Engine>) -> Result<Option<(Loaded, Tally)>> {
        let place = Place::of(self.files.first().map_or("/", |file| &file.location))?;
        for file in &self.files {
            if place
                .file(&file.location)
                .await
                .ok()
                .flatten()
                .is_none_or(|seen| !seen.is_same_as(file))
            {
                return Ok(None);
            }
        }
        engine.storage.log.latest().await?;
        let team = Team::new(
            engine.me.clone(),
            engine.cluster(),
            &self.writers,
            Costs::DEFAULT,
        );
        tracing::debug!("loading {} files for another node", self.files.len());
        self.loader(engine)?
            .load_files(engine, &team, self.begun, &self.files)
            .await
            .map(Some)
    }

    fn loader(&self, engine: &Engine) -> Result<Loader> {
        let (table, columns) = (self.table.clone(), &self.table.definition.columns);
        let schema = Arc::new(Schema::new(
            columns
                .iter()
                .map(|column| Field::new(&column.name, column.sql_type.arrow(), true))
                .collect_vec(),
        ));
        let context = engine.state.task_ctx();
        let decode = |bytes: &Vec<u8>| {
            Ok::<_, Error>(parse_physical_expr(
                &PhysicalExprNode::decode(&bytes[..]).map_err(Error::bug)?,
                &context,
                &schema,
                &Codec,
            )?)
        };
        let format = Format::new(
            &self.options,
            &self
                .places
                .iter()
                .map(|&place| columns[place].name.as_str())
                .collect_vec(),
            true,
        )?;
        let breaches = self
            .checks
            .iter()
            .map(|(name, bytes)| decode(bytes).map(|breach| (name.clone(), breach)))
            .try_collect()?;
        let partition = self.partition.as_ref().map(decode).transpose()?;
        Ok(Loader {
            defaults: self
                .defaults
                .iter()
                .map(|default| default.as_ref().map(decode).transpose())
                .try_collect()?,
            layout: Layout {
                table: table.clone(),
                places: self.places.clone(),
                format,
                style: self.style,
                file: None,
            }
            .into(),
            rules: RowRules {
                table,
                schema,
                breaches,
                partition,
            },
            needs_session: false,
        })
    }
}
