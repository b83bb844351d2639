"use strict";
// The scripts are joined into one. Text only ever enters the page as text nodes, never as markup.
const SVG_TAGS = new Set(["svg", "rect", "line", "circle", "polyline", "path", "text", "title"]);
const MARKS = { fits: "✓", tight: "!", unsupported: "⊘" };
const MISSING = "–";

function el(tag, attributes, ...children) {
  const node = SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) if (value != null) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter((child) => child));
  return node;
}

// These write figures as report/words.py does.
const decimals = (value, places) => value.toLocaleString("en-US", { minimumFractionDigits: places, maximumFractionDigits: places });
const figure = (value, digits = 3) => (value == null ? MISSING : value.toLocaleString("en-US", { maximumSignificantDigits: digits }));
let currency = { sign: "$", usd_per_unit: 1 }; // the plan's, once it is loaded
const money = (value, centsBelow) => currency.sign + (value > 0 && value < 0.1 ? figure(value, 2) : decimals(value, value < centsBelow ? 2 : 0));
const usd = (value, centsBelow = 1000) => (value == null ? "no price" : money(value / currency.usd_per_unit, centsBelow));
const roughUsd = (value) => usd(value, 100);
const size = (value, units) => (value == null ? MISSING : `${decimals(value, units === "MiB" ? 0 : 1)} ${units}`);
const count = (number, noun) => `${decimals(number, 0)} ${noun}${number === 1 ? "" : "s"}`;

const tag = (status) => el("span", { class: `tag ${status.replace(" ", "-")}` }, `${MARKS[status] ?? "✕"} ${status}`);
const twoLines = ([first, second]) => [first, second && el("small", {}, second)];
const numberCell = (value, ...content) => el("td", { class: "n", "data-value": value ?? "" }, content);

// A header that starts with ">" is over numbers.
function table(label, headers, rows, kind) {
  const head = headers.map((text) => el("th", { scope: "col", class: text[0] === ">" ? "n" : null }, text.replace(/^>/, "")));
  const made = el("table", { class: kind }, el("thead", {}, el("tr", {}, head)), el("tbody", {}, rows.map((cells) => el("tr", {}, cells))));
  if (kind?.includes("sortable")) makeSortable(made);
  return el("div", { class: "scroll", role: "region", "aria-label": label, tabindex: 0 }, made);
}
