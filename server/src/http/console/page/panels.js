// @ts-check
// Turns rows of the system tables into the page's panels.

import { hitPercent } from "./charts.js";
import { bar, bytes, count, duration, element, faint, figure, table, total } from "./elements.js";

/** @typedef {import("./elements.js").Row} Row */
/** @typedef {import("./elements.js").Column} Column */
/** @typedef {Record<string, Row[]>} Results */

const STATES = ["ACTIVE", "PASSIVE", "PENDING", "REMOVING", "INACTIVE"];

/** @param {Results} results */
export function summary({ system: [system], sessions, projections }) {
  const up = Number(system.node_count) - Number(system.node_down_count);
  const tolerance = figure("Fault tolerance", `${system.current_fault_tolerance}, for K = ${system.designed_fault_tolerance}`);
  const nodes = figure("Nodes up", `${up} of ${system.node_count}`);
  tolerance.classList.toggle("error", Number(system.current_fault_tolerance) < Number(system.designed_fault_tolerance));
  nodes.classList.toggle("error", system.node_down_count !== "0");
  return [
    nodes,
    tolerance,
    figure("Sessions", count(sessions[0].count)),
    figure("Stored", bytes(total(projections, "used_bytes"))),
    figure("Epoch", count(system.current_epoch)),
  ];
}

/** @param {string} state @param {string} text */
const badge = (state, text) => element("span", { className: `state ${state}` }, text);

/** @param {Results} results */
export function grid({ nodes, shards, subscriptions }) {
  const byPlace = new Map(subscriptions.map((row) => [`${row.shard_name} ${row.node_name}`, row]));
  /** @param {Row} shard @returns {Column} */
  const column = ({ shard_name }) => [
    String(shard_name).replace(/^segment0*/, "shard "),
    (node) => {
      const own = byPlace.get(`${shard_name} ${node.node_name}`);
      const state = String(own?.subscription_state);
      return own ? badge(state, `${own.is_primary === "t" ? "★ " : ""}${state.toLowerCase()}`) : "";
    },
  ];
  /** @param {Row} node */
  const name = (node) => {
    const isUp = node.node_state === "UP";
    const properties = { className: isUp ? "" : "error", title: String(node.node_address) };
    return element("span", properties, `${node.node_name}${isUp ? "" : " (down)"}`);
  };
  const cells = Object.assign(table([["", name], ...shards.map(column)], nodes), { className: "grid" });
  const legend = STATES.map((state) => badge(state, state.toLowerCase()));
  return [cells, element("div", { className: "legend faint" }, ...legend, "★ is the shard's primary")];
}

/** @param {Results} results */
export function progress({ recoveries, rebalance: [rebalance], loads, projections }) {
  /** @type {Row[]} */
  const rows = recoveries.map((row) => ({
    task: `Recovery of ${row.node_name}`,
    percent: row.percent_complete,
    detail: `${row.recovery_phase}, ${count(row.files_left)} files left`,
  }));
  if (rebalance.moves_left !== "0") {
    const detail = `${rebalance.moves_left} of ${rebalance.moves} moves left`;
    rows.push({ task: "Rebalance", percent: rebalance.percent, detail });
  }
  const refreshing = projections.filter((row) => row.is_refreshing === "t");
  for (const row of refreshing) {
    const written = total(loads.filter((load) => load.projection_name === row.projection_name), "all_rows");
    const isOfTable = (/** @type {Row} */ other) =>
      other.projection_schema === row.projection_schema && other.anchor_table_name === row.anchor_table_name;
    const tableRows = Math.max(1, ...projections.filter(isOfTable).map((other) => Number(other.row_count)));
    // How many groups there will be is not known.
    const percent = row.is_aggregate_projection === "t" ? null : String(Math.min(99, (100 * written) / tableRows));
    rows.push({ task: `Refresh of ${row.projection_name}`, percent, detail: `${count(written)} rows` });
  }
  const isRefresh = (/** @type {Row} */ load) => refreshing.some((row) => row.projection_name === load.projection_name);
  for (const load of loads.filter((load) => load.is_executing === "t" && !isRefresh(load))) {
    rows.push({ task: `Load into ${load.projection_name}`, percent: null, detail: `${count(load.running_rows)} rows` });
  }
  /** @type {Column[]} */
  const columns = [
    ["Task", (row) => row.task],
    ["Progress", (row) => (row.percent === null ? element("progress") : bar(Number(row.percent), 100)), "long"],
    ["", (row) => row.detail, "number"],
  ];
  return [rows.length ? table(columns, rows) : faint("No recovery, rebalance, refresh or load is running.")];
}

/**
 * @param {Row[]} rows
 * @param {Row | null} chosen
 * @param {{ choose: (row: Row) => void, cancel: (row: Row) => void }} actions
 */
export function queries(rows, chosen, { choose, cancel }) {
  /** @param {Row} row */
  const outcome = (row) => {
    if (row.is_executing === "t") return element("button", { onclick: () => cancel(row) }, "Cancel");
    return row.success === "t" ? "done" : element("span", { className: "error" }, "failed");
  };
  /** @param {Row} row */
  const text = (row) => {
    const properties = { className: "link", title: `${row.query_id}, at ${row.node_name}`, onclick: () => choose(row) };
    return element("button", properties, element("code", {}, row.request));
  };
  /** @type {Column[]} */
  const columns = [
    ["Began, UTC", (row) => String(row.start_timestamp).slice(11, 19)],
    ["User", (row) => row.user_name],
    ["Text", text, "long"],
    ["Time", (row) => duration(row.duration_ms), "number"],
    ["", outcome],
  ];
  const classOf = (/** @type {Row} */ row) => (row.query_id === chosen?.query_id ? "chosen" : "");
  return [rows.length ? table(columns, rows, classOf) : faint("No statement has run yet.")];
}

/** @param {Results} results */
export function storage({ projections }) {
  const tableOf = (/** @type {Row} */ row) => `${row.projection_schema}.${row.anchor_table_name}`;
  const rows = [...Map.groupBy(projections, tableOf)].flatMap(([name, own]) =>
    own.map((row, place) => ({ ...row, table: place ? "" : `${name} (${bytes(total(own, "used_bytes"))})` })),
  );
  const largest = Math.max(0, ...projections.map((row) => Number(row.used_bytes)));
  /** @type {Column[]} */
  const columns = [
    ["Table", (row) => row.table],
    ["Projection", (row) => `${row.projection_name}${row.is_up_to_date === "t" ? "" : " (out of date)"}`],
    ["Rows", (row) => count(row.row_count), "number"],
    ["Size", (row) => bytes(row.used_bytes), "number"],
    ["", (row) => bar(Number(row.used_bytes), largest)],
  ];
  return [rows.length ? table(columns, rows) : faint("There is no table that you may see.")];
}

/** @param {Results} results */
export function pools({ pools }) {
  /** @type {Column[]} */
  const columns = [
    ["Pool", (row) => row.name],
    ["Priority", (row) => row.priority, "number"],
    ["Running", (row) => row.running, "number"],
    ["Queued", (row) => row.queued, "number"],
    ["Concurrency", (row) => row.maxconcurrency ?? "any", "number"],
    ["Time cap", (row) => row.runtimecap ?? "none", "number"],
    ["Memory", (row) => `${bytes(row.used_bytes)} of ${bytes(row.max_bytes)}`, "number"],
  ];
  return [table(columns, pools)];
}

/** @param {Results} results */
export function depots({ depots, history }) {
  /** @type {Column[]} */
  const columns = [
    ["Node", (row) => row.node_name],
    ["Use", (row) => bar(Number(row.current_usage_bytes), Number(row.max_size_bytes)), "long"],
    ["", (row) => `${bytes(row.current_usage_bytes)} of ${bytes(row.max_size_bytes)}`, "number"],
  ];
  const hits = hitPercent(history);
  const rate = hits === null ? "No table was read" : `Depots served ${hits.toFixed(1)}% of the bytes read`;
  return [table(columns, depots), faint(`${rate} in the last ten minutes.`)];
}

/** @param {Row[]} rows */
export function proposals(rows) {
  /** @type {Column[]} */
  const columns = [
    ["Kind", (row) => row.kind],
    ["Table", (row) => row.table_name],
    ["Proposal", (row) => element("div", {}, row.reason, element("pre", {}, row.ddl)), "prose"],
    ["Queries", (row) => row.query_count, "number"],
    ["Gain", (row) => row.estimated_gain && `${row.estimated_gain}×`, "number"],
    ["Size", (row) => row.estimated_bytes && bytes(row.estimated_bytes), "number"],
  ];
  return [rows.length ? table(columns, rows) : faint("The designer has nothing to propose for the recorded queries.")];
}
