// @ts-check
// The last ten minutes, in steps of ten seconds.

import { bytes, count, duration, element, figure, total } from "./elements.js";

/** @typedef {import("./elements.js").Row} Row */

const STEPS = 60;
const STEP_SECONDS = 10;

/** No table keeps the past of these, so they begin when the page is opened. @type {{ at: number, bytes: number }[]} */
let memorySamples = [];

/** @param {string} tag @param {Record<string, string>} attributes */
function shape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, value));
  return made;
}

/**
 * @param {string} title
 * @param {(age: number) => number | null} valueAt The newest step has age 0.
 * @param {(value: number) => string} format
 */
function chart(title, valueAt, format) {
  const values = Array.from({ length: STEPS }, (_, place) => valueAt(STEPS - 1 - place));
  const known = values.filter((value) => value !== null);
  const most = Math.max(0, ...known);
  const points = values.map((value, place) => {
    const move = (values[place - 1] ?? null) === null ? "M" : "L";
    return value === null ? "" : `${move}${place},${20 - (20 * value) / (most || 1)}h0`;
  });
  const drawing = shape("svg", { class: "chart", viewBox: `-1 -1 ${STEPS + 1} 22`, preserveAspectRatio: "none" });
  drawing.append(shape("path", { class: "base", d: `M0,20H${STEPS - 1}` }), shape("path", { d: points.join("") }));
  const ends = ["10 minutes", `at most ${format(most)}`].map((text) => element("span", {}, text));
  const latest = known.length ? format(known[known.length - 1]) : "none";
  return figure(title, latest, drawing, element("div", { className: "span faint" }, ...ends));
}

/** @param {Row[]} rows @returns {number | null} */
export function hitPercent(rows) {
  const [depot, communal] = [total(rows, "depot_bytes"), total(rows, "communal_bytes")];
  return depot + communal ? (100 * depot) / (depot + communal) : null;
}

/** @param {{ history: Row[], pools: Row[] }} results */
export function charts({ history, pools }) {
  const ageOf = (/** @type {{ at: number }} */ sample) => Math.floor((Date.now() - sample.at) / 1000 / STEP_SECONDS);
  memorySamples = memorySamples.filter((sample) => ageOf(sample) < STEPS);
  memorySamples.push({ at: Date.now(), bytes: total(pools, "used_bytes") });
  const step = (/** @type {number} */ age) => history.filter((row) => Number(row.age) === age);
  const memory = (/** @type {number} */ age) => {
    const own = memorySamples.filter((sample) => ageOf(sample) === age).map((sample) => sample.bytes);
    return own.length ? Math.max(...own) : null;
  };
  return [
    chart("Statements a second", (age) => total(step(age), "statements") / STEP_SECONDS, (rate) => rate.toFixed(1)),
    chart("Mean duration", (age) => (step(age)[0]?.duration_ms ? total(step(age), "duration_ms") : null), duration),
    chart("Depot hit rate", (age) => hitPercent(step(age)), (percent) => `${count(percent)}%`),
    chart("Memory of statements", memory, bytes),
  ];
}
