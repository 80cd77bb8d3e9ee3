// @ts-check
// Draws a statement's stages as a tree. Rows flow up, from each stage to the one that it hangs from.

import { bar, count, duration, element, faint } from "./elements.js";

/** @typedef {import("./elements.js").Row} Row */

/** @param {Row[]} rows All those of one plan. @param {string | null} number @param {number} longest @returns {Node[]} */
function stage(rows, number, longest) {
  const own = rows.filter((row) => row.stage_number === number);
  /** @param {Row} row */
  const effort = (row) => {
    const cells = [row.node_name, bar(Number(row.duration_ms), longest), duration(row.duration_ms)];
    const all = [...cells, `${count(row.row_count)} rows`].map((cell, place) => {
      return element("td", { className: place > 1 ? "number" : "" }, cell);
    });
    return element("tr", {}, ...all);
  };
  const box = element(
    "div",
    { className: "stage" },
    element("strong", {}, number === "0" ? "At the initiator" : `Stage ${number}`),
    element("pre", {}, own[0].operators),
    element("table", {}, ...own.filter((row) => row.node_name !== null).map(effort)),
  );
  const feeds = rows.filter((row) => row.consumer_stage_number === number);
  const exchanges = new Map(feeds.map((row) => [row.stage_number, row.exchange]));
  const below = [...exchanges].map(([other, exchange]) => {
    const label = element("div", { className: "exchange" }, `↑ ${exchange}`);
    return element("div", { className: "feed" }, label, ...stage(rows, other, longest));
  });
  return [box, ...below];
}

/** @param {string} text @param {Row[]} stages */
export function plan(text, stages) {
  const longest = Math.max(0, ...stages.map((row) => Number(row.duration_ms)));
  const roots = stages.filter((row) => row.stage_number === "0");
  const trees = roots.flatMap((root) => {
    const title = roots.length > 1 ? [faint(`Plan ${Number(root.plan_number) + 1} of ${roots.length}`)] : [];
    return [...title, ...stage(stages.filter((row) => row.plan_number === root.plan_number), "0", longest)];
  });
  const statement = element("details", {}, element("summary", {}, "The statement"), element("pre", {}, text));
  return [statement, ...(trees.length ? trees : [faint("It ran no plan, or that is no longer kept.")])];
}
