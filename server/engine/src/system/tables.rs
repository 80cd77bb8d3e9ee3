//! Each system table's columns. The names are Vertica's.

use covey_sql::types::SqlType::{BigInt, Boolean, Double, Text};
use covey_sql::types::{INTERVAL, TIMESTAMPTZ};
use datafusion::scalar::ScalarValue;

use super::SystemTable;
use super::depots::{depot_files, depot_sizes, rebalance_status, recovery_status};
use super::members::{
    configuration_parameters, fault_groups, node_subscriptions, nodes, session_subscriptions,
    shards, system,
};
use super::projections::{partitions, projection_columns, projections};
use super::storage::{delete_vectors, epochs, storage_containers, tuple_mover_operations};
use super::workload::{
    load_streams, query_requests, query_stages, resource_pool_status, resource_pools, sessions,
};

macro_rules! tables {
    ($($name:ident($($column:ident $type:ident),*),)*) => {
        &[$(SystemTable { name: stringify!($name), columns: &[$((stringify!($column), $type)),*], rows: |view| Box::pin($name(view)) }),*]
    };
}

pub(super) static ALL: &[SystemTable] = tables! {
    shards(shard_oid BigInt, shard_name Text, shard_type Text, lower_hash_bound BigInt, upper_hash_bound BigInt, is_replicated Boolean),
    node_subscriptions(node_oid BigInt, node_name Text, shard_oid BigInt, shard_name Text, subscription_state Text, is_primary Boolean),
    session_subscriptions(node_oid BigInt, node_name Text, shard_oid BigInt, shard_name Text, is_participating Boolean),
    nodes(node_name Text, node_id BigInt, node_state Text, node_address Text, is_ephemeral Boolean, node_down_since TIMESTAMPTZ),
    projections(
        projection_schema Text, projection_name Text, anchor_table_name Text, is_prejoin Boolean, is_up_to_date Boolean,
        is_segmented Boolean, segment_expression Text, is_super_projection Boolean, is_aggregate_projection Boolean, order_by Text,
        is_refreshing Boolean, row_count BigInt, used_bytes BigInt
    ),
    projection_columns(
        table_schema Text, table_name Text, projection_name Text, projection_column_name Text, table_column_name Text,
        column_expression Text, column_position BigInt, sort_position BigInt, data_type Text, encoding_type Text
    ),
    partitions(
        table_schema Text, table_name Text, projection_name Text, partition_key Text, ros_id BigInt, shard_name Text,
        ros_row_count BigInt, deleted_row_count BigInt, ros_size_bytes BigInt
    ),
    query_requests(
        node_name Text, user_name Text, session_id Text, request_id BigInt, request Text, start_timestamp TIMESTAMPTZ,
        request_duration_ms BigInt, success Boolean, is_executing Boolean, bytes_read_from_depot BigInt,
        bytes_read_from_communal BigInt, query_id Text
    ),
    query_stages(
        query_id Text, plan_number BigInt, stage_number BigInt, consumer_stage_number BigInt, exchange Text,
        operators Text, node_name Text, row_count BigInt, duration_ms Double
    ),
    load_streams(
        node_name Text, table_name Text, projection_name Text, load_start TIMESTAMPTZ, load_duration_ms BigInt,
        is_executing Boolean, accepted_row_count BigInt
    ),
    resource_pools(
        name Text, is_internal Boolean, memorysize Text, maxmemorysize Text, plannedconcurrency Text,
        maxconcurrency BigInt, executionparallelism Text, priority BigInt, queuetimeout INTERVAL, runtimecap INTERVAL
    ),
    resource_pool_status(
        node_name Text, pool_name Text, memory_size_kb BigInt, max_memory_size_kb BigInt, memory_inuse_kb BigInt,
        running_query_count BigInt, queued_query_count BigInt
    ),
    storage_containers(
        node_name Text, schema_name Text, projection_name Text, storage_id BigInt, shard_name Text, total_row_count BigInt,
        deleted_row_count BigInt, used_bytes BigInt, start_epoch BigInt, end_epoch BigInt, delete_vector_count BigInt
    ),
    delete_vectors(
        node_name Text, schema_name Text, projection_name Text, storage_id BigInt, deleted_row_count BigInt,
        used_bytes BigInt, start_epoch BigInt, end_epoch BigInt
    ),
    sessions(
        node_name Text, user_name Text, session_id Text, login_timestamp TIMESTAMPTZ, statement_start TIMESTAMPTZ,
        current_statement Text, last_statement Text
    ),
    epochs(epoch_number BigInt, epoch_close_time TIMESTAMPTZ),
    tuple_mover_operations(
        operation_start_timestamp TIMESTAMPTZ, node_name Text, operation_name Text, operation_status Text,
        table_name Text, projection_name Text, shard_name Text, ros_count BigInt
    ),
    system(
        current_epoch BigInt, ahm_epoch BigInt, last_good_epoch BigInt, designed_fault_tolerance BigInt,
        current_fault_tolerance BigInt, node_count BigInt, node_down_count BigInt
    ),
    configuration_parameters(parameter_name Text, current_value Text, default_value Text, description Text),
    fault_groups(member_type Text, member_name Text, parent_type Text, parent_name Text),
    depot_files(
        node_name Text, storage_id BigInt, shard_name Text, file_size_bytes BigInt, number_of_accesses BigInt,
        last_access_time TIMESTAMPTZ, source Text, is_pinned Boolean
    ),
    depot_sizes(node_name Text, max_size_bytes BigInt, current_usage_bytes BigInt),
    recovery_status(
        node_name Text, recovery_phase Text, pass BigInt, current_pass_schema_changes BigInt,
        current_pass_row_changes BigInt, next_pass_schema_changes BigInt, next_pass_row_changes BigInt,
        file_count BigInt, files_left BigInt, bytes_left BigInt, percent_complete BigInt, is_running Boolean
    ),
    rebalance_status(node_name Text, shard_name Text, action Text, percent_complete BigInt, is_running Boolean),
};

pub(super) fn text(value: impl Into<String>) -> ScalarValue {
    ScalarValue::Utf8View(Some(value.into()))
}

pub(super) fn number(value: u64) -> ScalarValue {
    value.cast_signed().into()
}

pub(super) fn timestamp(utc_micros: Option<i64>) -> ScalarValue {
    ScalarValue::TimestampMicrosecond(utc_micros, None)
}
