// @ts-check
// Logs in, keeps the panels current, and acts on the buttons. The password is kept only in this page's memory.

import { charts } from "./charts.js";
import { element, faint } from "./elements.js";
import * as panels from "./panels.js";
import { plan } from "./plan.js";

/** @typedef {import("./elements.js").Row} Row */
/** @typedef {Record<string, { rows?: Row[], error?: string }>} Answers */

const PAUSE_MILLIS = 2000;

/** @type {Record<string, FormDataEntryValue> | null} */
let login = null;
/** The statement whose plan is shown. @type {Row | null} */
let chosen = null;
/** Counts refreshes, so that only the latest is drawn and followed by another. */
let turn = 0;
let isUnreachable = false;

const byId = (/** @type {string} */ id) => /** @type {HTMLButtonElement} */ (document.getElementById(id));

/** Each with the statements whose rows it needs. @type {Record<string, [string[], (results: any) => Node[]]>} */
const PANELS = {
  summary: [["system", "sessions", "projections"], panels.summary],
  grid: [["nodes", "shards", "subscriptions"], panels.grid],
  progress: [["recoveries", "rebalance", "loads", "projections"], panels.progress],
  charts: [["history", "pools"], charts],
  queries: [["queries"], ({ queries }) => panels.queries(queries, chosen, { choose, cancel })],
  storage: [["projections"], panels.storage],
  pools: [["pools"], panels.pools],
  depots: [["depots", "history"], panels.depots],
};

/** @param {string} text */
function notify(text, isError = false) {
  Object.assign(byId("notice"), { textContent: text, hidden: !text, className: isError ? "error" : "" });
}

/** @param {string[]} run @param {string | null} argument @returns {Promise<Answers>} */
async function call(run, argument = null) {
  const body = JSON.stringify({ ...login, run, argument });
  const response = await fetch("console", { method: "POST", headers: { "Content-Type": "application/json" }, body });
  const answers = await response.json();
  if (!response.ok) throw new Error(answers.error);
  return answers;
}

/** An unchanged panel is left alone, so that it keeps its selection and focus. @param {string} id @param {Node[]} nodes */
function show(id, nodes) {
  const { childNodes } = byId(id);
  const isSame = childNodes.length === nodes.length && nodes.every((node, place) => node.isEqualNode(childNodes[place]));
  if (!isSame) byId(id).replaceChildren(...nodes);
}

/** @param {Answers} answers @param {string} id @param {[string[], (results: any) => Node[]]} panel */
function draw(answers, id, [needed, make]) {
  const error = needed.map((name) => answers[name].error).find(Boolean);
  const results = Object.fromEntries(needed.map((name) => [name, answers[name].rows]));
  show(id, error ? [element("p", { className: "error" }, error)] : make(results));
}

async function refresh() {
  const [own, shown] = [++turn, chosen];
  const names = [...new Set(Object.values(PANELS).flatMap(([needed]) => needed))];
  try {
    const answers = await call(shown ? [...names, "stages"] : names, shown?.query_id);
    if (own !== turn) return;
    Object.entries(PANELS).forEach(([id, panel]) => draw(answers, id, panel));
    if (shown && !byId("plan").querySelector("details[open]")) {
      draw(answers, "plan", [["stages"], ({ stages }) => plan(String(shown.request), stages)]);
    }
    const system = answers.system.rows?.[0];
    byId("who").textContent = system ? `${system.current_user}, in ${system.current_database}` : "";
    byId("cancel-rebalance").disabled = answers.rebalance.rows?.[0].moves_left === "0";
    if (isUnreachable) notify("");
    isUnreachable = false;
  } catch (error) {
    if (own !== turn) return;
    notify(`What is shown is out of date: ${/** @type {Error} */ (error).message}`, true);
    isUnreachable = true;
  }
  setTimeout(() => own === turn && refresh(), PAUSE_MILLIS);
}

/** @param {string} name @param {string} begun @param {(rows: Row[]) => string} conclude @param {string | null} argument */
async function act(name, begun, conclude, argument = null) {
  const actor = login;
  notify(begun);
  const failed = (/** @type {Error} */ { message }) => /** @type {Answers} */ ({ [name]: { error: message } });
  const { rows = [], error } = (await call([name], argument).catch(failed))[name];
  if (actor !== login) return;
  notify(error ?? conclude(rows), error !== undefined);
  await refresh();
}

/** @param {Row} row */
function choose(row) {
  chosen = row;
  show("plan", [faint("Reading…")]);
  refresh();
}

/** @param {Row} row */
function cancel(row) {
  const conclude = (/** @type {Row[]} */ rows) => (rows.length ? "The statement was cancelled." : "It had already ended.");
  act("cancel_query", "Cancelling…", conclude, row.query_id);
}

/** @param {boolean} isIn */
function setLoggedIn(isIn) {
  [byId("log-in").hidden, byId("panels").hidden, byId("log-out").hidden] = [isIn, !isIn, !isIn];
  [chosen, turn] = [null, turn + 1];
  [...Object.keys(PANELS), "who"].forEach((id) => show(id, []));
  show("plan", [faint("Choose a statement to see its stages.")]);
  show("proposals", [faint("It reads the recorded queries, and samples the data. It changes nothing.")]);
  notify("");
}

byId("log-in").onsubmit = async (event) => {
  event.preventDefault();
  const form = /** @type {HTMLFormElement} */ (event.target);
  login = Object.fromEntries(new FormData(form));
  try {
    await call([]);
  } catch (error) {
    login = null;
    return notify(/** @type {Error} */ (error).message, true);
  }
  form.reset();
  setLoggedIn(true);
  await refresh();
};
byId("log-out").onclick = () => {
  login = null;
  setLoggedIn(false);
};
byId("start-rebalance").onclick = () => act("start_rebalance", "Rebalancing…", () => "The shards are balanced.");
byId("cancel-rebalance").onclick = () => act("cancel_rebalance", "Cancelling…", ([row]) => String(row.outcome));
byId("propose").onclick = async () => {
  byId("propose").disabled = true;
  await act("proposals", "The designer is at work…", (rows) => (show("proposals", panels.proposals(rows)), ""));
  byId("propose").disabled = false;
};
