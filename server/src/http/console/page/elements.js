// @ts-check
// The only way in which the page makes elements. A string always becomes text, never markup.

/** @typedef {Record<string, string | null>} Row */
/** @typedef {Node | string | null} Child */
/** @typedef {[title: string, cell: (row: Row) => Child, className?: string]} Column */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {Child[]} children
 */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child !== null));
  return made;
}

/** @param {string} text */
export const faint = (text) => element("p", { className: "faint" }, text);

/** @param {number} value @param {number} max */
export const bar = (value, max) => element("progress", { max: max || 1, value });

/** @param {Column[]} columns @param {Row[]} rows @param {(row: Row) => string} classOf */
export function table(columns, rows, classOf = () => "") {
  const head = columns.map(([title, , className = ""]) => element("th", { className }, title));
  /** @param {Row} row */
  const cells = (row) => columns.map(([, cell, className = ""]) => element("td", { className }, cell(row)));
  const body = rows.map((row) => element("tr", { className: classOf(row) }, ...cells(row)));
  return element("table", {}, element("thead", {}, element("tr", {}, ...head)), element("tbody", {}, ...body));
}

/** @param {string} title @param {string} value @param {Child[]} rest */
export function figure(title, value, ...rest) {
  const caption = element("span", { className: "faint" }, title);
  return element("div", { className: "card figure" }, caption, element("strong", {}, value), ...rest);
}

/** @param {string | number | null} value */
export const count = (value) => Math.round(Number(value)).toLocaleString("en");

/** @param {string | number | null} value */
export function bytes(value) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, Number(value))) / 3));
  return `${(Number(value) / 1000 ** power).toFixed(power ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

/** @param {string | number | null} value In milliseconds. */
export function duration(value) {
  const time = Number(value);
  return time < 1000 ? `${Number(time.toFixed(time < 10 ? 1 : 0))} ms` : `${(time / 1000).toFixed(1)} s`;
}

/** @param {Row[]} rows @param {string} column */
export const total = (rows, column) => rows.reduce((sum, row) => sum + Number(row[column]), 0);
