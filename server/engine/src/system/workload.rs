//! The rows of the tables about sessions, their statements and their resource pools. Each node that is up is asked.

use std::collections::BTreeSet;

use covey_sql::error::Result;
use covey_storage::catalog::{Amount, Object, Pool};
use covey_storage::ids::ObjectId;
use covey_storage::values::Interval;
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::tables::{number, text, timestamp};
use super::{Row, View};
use crate::backend::{Activity, Requested};
use crate::cluster::requests;

impl View {
    /// Each after the name of its node.
    async fn requests(&self) -> Result<impl Iterator<Item = (String, Requested)>> {
        let rights = &self.viewpoint.rights;
        let is_shown = |(_, request): &(_, Requested)| {
            rights.acts_as(request.user) || rights.acts_as(ObjectId::READ_ALL_STATS)
        };
        Ok(self.engine.requests().await?.into_iter().filter(is_shown))
    }
}

pub(super) async fn sessions(view: &View) -> Result<Vec<Row>> {
    let row = |(node, own): (String, Activity)| {
        let user = view
            .catalog
            .objects()
            .get(own.user)
            .map_or("", |user| &user.name);
        let [current, last] = if own.status.is_none() {
            [own.statement.as_str(), ""]
        } else {
            ["", &own.statement]
        };
        let times = [Some(own.connected_micros), own.statement_micros].map(timestamp);
        [
            [node.as_str(), user, &own.pid.to_string()]
                .map(text)
                .to_vec(),
            times.to_vec(),
            [current, last].map(text).to_vec(),
        ]
        .concat()
    };
    Ok(view
        .engine
        .activities()
        .await?
        .into_iter()
        .filter(|(_, own)| own.is_shown_to(&view.viewpoint.rights))
        .map(row)
        .collect())
}

pub(super) async fn query_requests(view: &View) -> Result<Vec<Row>> {
    let row = |(node, request): (String, Requested)| {
        let [communal_bytes, depot_bytes] = request.read_bytes;
        vec![
            text(&node),
            text(
                view.catalog
                    .objects()
                    .get(request.user)
                    .map_or("", |user| &user.name),
            ),
            text(request.pid.to_string()),
            number(request.id.number),
            text(request.text),
            timestamp(Some(request.started_micros)),
            request
                .end
                .map(|(ended, _)| (ended - request.started_micros) / 1000)
                .into(),
            request.end.map(|(_, has_succeeded)| has_succeeded).into(),
            request.end.is_none().into(),
            number(depot_bytes),
            number(communal_bytes),
            text(request.id.to_string()),
        ]
    };
    Ok(view.requests().await?.map(row).collect())
}

pub(super) async fn query_stages(view: &View) -> Result<Vec<Row>> {
    let shown: BTreeSet<_> = view
        .requests()
        .await?
        .map(|(_, request)| request.id)
        .collect();
    let answers = view.engine.ask_all(&requests::Profiles).await?;
    let efforts = answers.iter().flat_map(|(node, own)| {
        own.efforts
            .iter()
            .map(move |&(stage, effort)| (stage, (node, effort)))
    });
    let (efforts, mut rows) = (efforts.into_group_map(), Vec::new());
    for (request, stage) in answers
        .iter()
        .flat_map(|(_, own)| &own.outlines)
        .filter(|(id, _)| shown.contains(id))
    {
        let (consumer, exchange) = stage.consumer.clone().unzip();
        // A stage that has not begun has one row, with no node.
        for effort in efforts
            .get(&(*request, stage.id))
            .into_iter()
            .flatten()
            .map(Some)
            .pad_using(1, |_| None)
        {
            rows.push(vec![
                text(request.to_string()),
                number(stage.id.plan as u64),
                number(stage.id.number as u64),
                consumer.map(|number| number as i64).into(),
                ScalarValue::Utf8View(exchange.clone()),
                text(stage.operators.trim_end()),
                ScalarValue::Utf8View(effort.map(|(node, _)| node.name.clone())),
                effort.map(|(_, own)| own.row_count.cast_signed()).into(),
                effort
                    .map(|(_, own)| (own.elapsed_nanos / 1000) as f64 / 1000.0)
                    .into(),
            ]);
        }
    }
    Ok(rows)
}

pub(super) async fn load_streams(view: &View) -> Result<Vec<Row>> {
    let (rights, mut rows) = (&view.viewpoint.rights, Vec::new());
    for (node, streams) in view.engine.ask_all(&requests::LoadStreams).await? {
        for stream in streams
            .into_iter()
            .filter(|stream| rights.is_superuser() || rights.sees(stream.table))
        {
            rows.push(vec![
                text(&node.name),
                text(stream.table_name),
                text(stream.projection_name),
                timestamp(Some(stream.started_micros)),
                stream
                    .ended_micros
                    .map(|ended| (ended - stream.started_micros) / 1000)
                    .into(),
                stream.ended_micros.is_none().into(),
                number(stream.row_count),
            ]);
        }
    }
    Ok(rows)
}

/// In the largest unit that is exact, as `CREATE RESOURCE POOL` would take it.
fn amount(amount: Amount) -> String {
    match amount {
        Amount::Percent(percent) => format!("{percent}%"),
        Amount::Bytes(bytes) => {
            let power = (bytes.trailing_zeros() / 10).clamp(1, 4);
            format!(
                "{}{}",
                bytes >> (10 * power),
                ["K", "M", "G", "T"][power as usize - 1]
            )
        }
    }
}

pub(super) async fn resource_pools(view: &View) -> Result<Vec<Row>> {
    let or_auto = |count: Option<u32>| text(count.map_or("AUTO".into(), |count| count.to_string()));
    let interval = |micros: Option<u64>| {
        ScalarValue::IntervalMonthDayNano(micros.map(|micros| {
            Interval {
                months: 0,
                days: 0,
                micros: micros.cast_signed(),
            }
            .into()
        }))
    };
    let row = |(object, pool): (&Object, &Pool)| {
        vec![
            text(&object.name),
            Pool::is_built_in(object.id).into(),
            text(amount(pool.memory_size)),
            ScalarValue::Utf8View(pool.max_memory_size.map(amount)),
            or_auto(pool.planned_concurrency),
            pool.max_concurrency.map(i64::from).into(),
            or_auto(pool.execution_parallelism),
            i64::from(pool.priority).into(),
            interval(pool.queue_timeout_micros),
            interval(pool.runtime_cap_micros),
        ]
    };
    Ok(view.catalog.objects().pools().map(row).collect())
}

pub(super) async fn resource_pool_status(view: &View) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for (node, pools) in view.engine.ask_all(&requests::Pools).await? {
        for pool in pools {
            let kilobytes = [pool.reserved_bytes, pool.max_bytes, pool.used_bytes]
                .map(|bytes| bytes.div_ceil(1024));
            let counts = kilobytes
                .into_iter()
                .chain([pool.running_count, pool.queued_count])
                .map(number);
            rows.push(
                [text(&node.name), text(pool.name)]
                    .into_iter()
                    .chain(counts)
                    .collect(),
            );
        }
    }
    Ok(rows)
}
