//! All the statements that the console can run.
//!
//! Each names its tables' schemas, so that no user's table can stand in for one.

/// The setting that holds a call's argument.
pub(super) const ARGUMENT_SETTING: &str = "console.argument";

#[derive(Clone, Copy)]
pub(super) struct Statement {
    pub(super) name: &'static str,
    pub(super) sql: &'static str,
}

/// Finds the statements with these names. Gives `None` if a name is unknown, or there are too many.
pub(super) fn named(names: &[String]) -> Option<Vec<Statement>> {
    if names.len() > STATEMENTS.len() {
        return None;
    }
    let find = |name: &String| STATEMENTS.iter().find(|known| known.name == name).copied();
    names.iter().map(find).collect()
}

const STATEMENTS: &[Statement] = &[
    Statement {
        name: "system",
        sql: "SELECT *, current_user, current_database() FROM v_monitor.system",
    },
    Statement {
        name: "nodes",
        sql: "SELECT node_name, node_state, node_address FROM v_catalog.nodes ORDER BY node_id",
    },
    Statement {
        name: "subscriptions",
        sql: "SELECT node_name, shard_name, subscription_state, is_primary
            FROM v_catalog.node_subscriptions",
    },
    Statement {
        name: "shards",
        sql: "SELECT shard_name FROM v_catalog.shards ORDER BY lower_hash_bound NULLS FIRST",
    },
    Statement {
        name: "recoveries",
        sql: "SELECT node_name, recovery_phase, files_left, percent_complete
            FROM v_monitor.recovery_status WHERE is_running",
    },
    Statement {
        name: "rebalance",
        sql: "SELECT count(*) AS moves, count(*) FILTER (WHERE is_running) AS moves_left,
                avg(percent_complete) AS percent
            FROM v_monitor.rebalance_status",
    },
    Statement {
        name: "loads",
        sql: "SELECT projection_name, min(table_name) AS table_name,
                bool_or(is_executing) AS is_executing, sum(accepted_row_count) AS all_rows,
                sum(accepted_row_count) FILTER (WHERE is_executing) AS running_rows
            FROM v_monitor.load_streams GROUP BY 1 ORDER BY 1",
    },
    Statement {
        name: "projections",
        sql: "SELECT projection_schema, anchor_table_name, projection_name, is_super_projection,
                is_aggregate_projection, is_up_to_date, is_refreshing, row_count, used_bytes
            FROM v_catalog.projections
            ORDER BY sum(used_bytes) OVER (PARTITION BY projection_schema, anchor_table_name) DESC,
                1, 2, used_bytes DESC
            LIMIT 500",
    },
    Statement {
        name: "depots",
        sql: "SELECT * FROM v_monitor.depot_sizes ORDER BY node_name",
    },
    Statement {
        name: "pools",
        sql: "SELECT name, priority, maxconcurrency, runtimecap,
                sum(running_query_count) AS running, sum(queued_query_count) AS queued,
                sum(memory_inuse_kb) * 1024 AS used_bytes,
                sum(max_memory_size_kb) * 1024 AS max_bytes
            FROM v_catalog.resource_pools JOIN v_monitor.resource_pool_status ON name = pool_name
            GROUP BY 1, 2, 3, 4 ORDER BY priority DESC, name",
    },
    Statement {
        name: "queries",
        sql: "SELECT query_id, node_name, user_name, left(request, 2000) AS request,
                start_timestamp, success, is_executing,
                coalesce(request_duration_ms,
                    extract(epoch FROM clock_timestamp() - start_timestamp) * 1000) AS duration_ms
            FROM v_monitor.query_requests
            ORDER BY is_executing DESC, start_timestamp DESC LIMIT 50",
    },
    Statement {
        name: "history",
        sql: "SELECT floor(extract(epoch FROM now() - start_timestamp) / 10) AS age,
                count(*) AS statements, avg(request_duration_ms) AS duration_ms,
                sum(bytes_read_from_depot) AS depot_bytes,
                sum(bytes_read_from_communal) AS communal_bytes
            FROM v_monitor.query_requests
            WHERE start_timestamp > now() - interval '10 minutes' GROUP BY 1",
    },
    Statement {
        name: "sessions",
        sql: "SELECT count(*) AS count FROM v_monitor.sessions",
    },
    Statement {
        name: "stages",
        sql: "SELECT * FROM v_monitor.query_stages
            WHERE query_id = current_setting('console.argument')
            ORDER BY plan_number, stage_number, node_name",
    },
    Statement {
        name: "proposals",
        sql: "SELECT kind, table_name, ddl, query_count, estimated_gain, estimated_bytes, reason
            FROM designer_propose()",
    },
    Statement {
        name: "start_rebalance",
        sql: "SELECT rebalance_shards() AS outcome",
    },
    Statement {
        name: "cancel_rebalance",
        sql: "SELECT cancel_rebalance_cluster() AS outcome",
    },
    Statement {
        name: "cancel_query",
        sql: "SELECT pg_cancel_backend(session_id::int) AS is_signalled
            FROM v_monitor.query_requests
            WHERE is_executing AND query_id = current_setting('console.argument')",
    },
];
