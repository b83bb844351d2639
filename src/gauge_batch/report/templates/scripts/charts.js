const PLOT = { width: 460, height: 270, left: 62, right: 446, top: 16, bottom: 226 };
const COST_SPAN = 4; // the cost chart leaves out options dearer than this many times the best
const SHADES = { Weights: 0, Optimizer: 1, Gradients: 2, "KV cache": 2, Activations: 3 };

const fill = (part) => `url(#p${SHADES[part] ?? 4})`;

// Parts side by side in the room that the GPU has, with a line at the limit.
function bar(parts, { limit, capacity, span, band }, height) {
  const at = (value) => `${(99 * Math.max(value, 0)) / span}%`;
  let start = 0;
  const segments = parts.map(([name, value]) => el("rect", { x: at((start += value) - value), y: 3, width: at(value), height, fill: fill(name) }));
  return el("svg", { class: "bar", height: height + 6, "aria-hidden": true },
    el("rect", { class: "room", y: 3, width: at(capacity), height }), segments,
    band && [el("line", { class: "band", x1: at(band[0]), x2: at(band[1]), y1: "50%", y2: "50%" }),
      band.map((end) => el("line", { class: "band", x1: at(end), x2: at(end), y1: "34%", y2: "66%" }))],
    el("line", { class: "limit", x1: at(limit), x2: at(limit), y2: "100%" }));
}

function memoryFigure(memory, units) {
  const scale = { ...memory, span: Math.max(memory.capacity, memory.needed_high) };
  const key = (...shapes) => el("svg", { width: 14, height: 14, "aria-hidden": true }, shapes);
  const line = (head, text, kind) => el("tr", { class: kind }, el("th", { scope: "row" }, head), el("td", { class: "n", colspan: 2 }, text));
  const parts = memory.parts.filter(([name, , largest]) => largest > 0 || name === "Gradients").map(([name, atPeak, largest]) =>
    el("tr", {}, el("th", { scope: "row" }, key(el("rect", { width: 14, height: 14, fill: fill(name) })), name),
      el("td", { class: "own" }, bar([[name, Math.min(largest, scale.span)]], scale, 9), size(largest, units)), el("td", { class: "n" }, size(atPeak, units))));
  return el("figure", {}, el("figcaption", {}, `Memory on the fullest ${memory.gpu}`),
    bar(memory.parts, { ...scale, band: [memory.needed_low, memory.needed_high] }, 34),
    el("table", { class: "legend" },
      el("thead", {}, el("tr", {}, ["Part", "At its own largest", "At the peak"].map((text, n) => el("th", { scope: "col", class: n === 2 ? "n" : null }, text)))),
      el("tbody", {}, parts,
        line("Needed at the peak", size(memory.needed, units), "sum"),
        line([key(el("path", { class: "band", fill: "none", d: "M1 3v8M1 7h12M13 3v8" })), "Error band"], `${size(memory.needed_low, units)} to ${size(memory.needed_high, units)}`),
        line([key(el("path", { class: "limit", d: "M7 0v14" })), "Limit"], size(memory.limit, units)),
        line("Capacity", size(memory.capacity, units)))),
    el("p", { class: "note" }, `The peak is ${memory.moment}. The parts are largest at different moments.`));
}

function ticks(low, high, logarithmic) {
  const round = [];
  for (let power = Math.floor(Math.log10(logarithmic ? low : high / 6)); power <= Math.log10(high); power++) {
    for (const multiple of logarithmic && high < 12 * low ? [1, 1.5, 2, 3, 5, 7] : [1, 2, 5]) round.push(multiple * 10 ** power);
  }
  if (logarithmic) return round.filter((value) => value >= low && value <= high).filter((_, n, all) => n % Math.ceil(all.length / 7) === 0);
  const step = round.find((value) => high / value <= 6);
  return Array.from({ length: Math.floor(high / step) + 1 }, (_, n) => n * step);
}

function costFigure(scenario, options, rankBy) {
  const [key, timeTitle, limit] = scenario.time;
  const runs = options.filter((option) => option.cost && option[key]);
  const shown = runs.filter((option) => option.cost <= COST_SPAN * runs[0].cost);
  if (shown.length < 2) return null;
  const times = [...shown.map((option) => option[key]), ...(limit ? [limit] : [])];
  const [low, high, top] = [Math.min(...times) / 1.6, Math.max(...times) * 1.2, Math.max(...shown.map((option) => option.cost)) * 1.1];
  const x = (value) => PLOT.left + ((PLOT.right - PLOT.left) * Math.log(value / low)) / Math.log(high / low);
  const y = (value) => PLOT.bottom - ((PLOT.bottom - PLOT.top) * value) / top;
  const short = (value) => value.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 });
  const onAPar = (option) => option.status === options[0].status && Boolean(option.rank) === Boolean(options[0].rank);
  const edge = [];
  for (const option of shown.filter(onAPar).sort((a, b) => a[key] - b[key] || a.cost - b.cost)) {
    if (!edge.length || option.cost < edge.at(-1).cost) edge.push(option);
  }
  // Below and to the left of the edge there are no points, so labels go there while they stay clear of each other.
  const labels = [];
  for (const option of [runs[0], ...edge]) {
    const width = 8 * option.hardware.length;
    const label = { text: option.hardware, width, x: Math.max(x(option[key]) + 4, PLOT.left + width + 2), y: Math.min(y(option.cost) + 18, PLOT.bottom - 3) };
    if (labels.every((other) => Math.abs(label.y - other.y) > 15 || label.x < other.x - other.width || label.x - width > other.x)) labels.push(label);
  }
  const costTitle = { purchase: "to buy", hourly: "an hour", speed: "an hour" }[rankBy] ?? scenario.unit;
  return el("figure", {}, el("figcaption", {}, "Cost against time"),
    el("svg", { class: "plot", viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "img", "aria-label": "Cost against time for the options that run" },
      ticks(0, top).map((value) => [el("line", { class: "grid", x1: PLOT.left, x2: PLOT.right, y1: y(value), y2: y(value) }),
        el("text", { x: PLOT.left - 6, y: y(value) + 4, "text-anchor": "end" }, short(value))]),
      ticks(low, high, true).map((value) => el("text", { x: x(value), y: PLOT.bottom + 18, "text-anchor": "middle" }, short(value))),
      el("text", { x: (PLOT.left + PLOT.right) / 2, y: PLOT.height - 6, "text-anchor": "middle" }, `${timeTitle}, log scale`),
      el("text", { transform: `translate(13 ${(PLOT.top + PLOT.bottom) / 2}) rotate(-90)`, "text-anchor": "middle" }, `USD ${costTitle}`),
      limit && [el("line", { class: "limit dashed", x1: x(limit), x2: x(limit), y1: PLOT.top, y2: PLOT.bottom }),
        el("text", { class: "label", x: x(limit), y: PLOT.top - 4, "text-anchor": "middle" }, "limit")],
      el("polyline", { class: "line", points: edge.map((option) => `${x(option[key])},${y(option.cost)}`).join(" ") }),
      [...shown].reverse().map((option) => el("circle", {
        class: option.rank === 1 ? "best" : onAPar(option) && option.rank ? "point" : "out", cx: x(option[key]), cy: y(option.cost), r: option.rank === 1 ? 6 : 3,
      }, el("title", {}, `${option.hardware}, ${option.layout}`))),
      labels.slice(0, 4).map((label) => el("text", { class: "label", x: label.x, y: label.y, "text-anchor": "end" }, label.text))),
    el("p", { class: "note" }, `Large dot: the pick. Line: nothing is both cheaper and quicker. Hollow: tight, or misses a target. Options above ${COST_SPAN} times the pick's cost are left out.`));
}

// As in estimator/queue/open_loop.py, the inverse of a latency is a straight line between the points.
function latencyAt(loads, ms, load) {
  const n = loads.findIndex((each) => each > load) - 1;
  if (n < 0) return ms.at(-1) ?? Infinity;
  return ms[n] / (1 - ((1 - ms[n] / (ms[n + 1] ?? Infinity)) * (load - loads[n])) / (loads[n + 1] - loads[n]));
}

function loadFigure({ loads, peak }, { title, ms, limit }) {
  const at = (load) => latencyAt(loads, ms, load);
  const reach = Math.min(loads.at(-1), peak ? 2.5 * peak : Infinity);
  const right = 1.04 * Math.max(reach, peak ?? 0);
  const atPeak = peak && at(peak);
  const top = 1.5 * Math.max(limit ?? at(0.8 * reach), Number.isFinite(atPeak) ? atPeak : 0, ms[0]);
  const x = (value) => PLOT.left + ((PLOT.right - PLOT.left) * value) / right;
  const y = (value) => PLOT.bottom - ((PLOT.bottom - PLOT.top) * Math.min(value, top)) / top;
  const tried = Array.from({ length: 201 }, (_, n) => (n * reach) / 200);
  const drawn = tried.filter((_, n) => !n || at(tried[n - 1]) < top);
  return el("figure", {}, el("figcaption", {}, `${title}, against load`),
    el("svg", { class: "plot", viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "img", "aria-label": `${title}, against load` },
      ticks(0, top).map((value) => [el("line", { class: "grid", x1: PLOT.left, x2: PLOT.right, y1: y(value), y2: y(value) }),
        el("text", { x: PLOT.left - 6, y: y(value) + 4, "text-anchor": "end" }, figure(value))]),
      ticks(0, right).map((value) => el("text", { x: x(value), y: PLOT.bottom + 18, "text-anchor": "middle" }, figure(value))),
      el("text", { x: (PLOT.left + PLOT.right) / 2, y: PLOT.height - 6, "text-anchor": "middle" }, "Requests a second, over all replicas"),
      el("text", { transform: `translate(13 ${(PLOT.top + PLOT.bottom) / 2}) rotate(-90)`, "text-anchor": "middle" }, "ms"),
      limit && [el("line", { class: "limit dashed", x1: PLOT.left, x2: PLOT.right, y1: y(limit), y2: y(limit) }),
        el("text", { class: "label", x: PLOT.left + 4, y: y(limit) - 5 }, `limit ${figure(limit)} ms`)],
      el("polyline", { class: "line", points: drawn.map((load) => `${x(load)},${y(at(load))}`).join(" ") }),
      peak && [el("line", { class: "grid", x1: x(peak), x2: x(peak), y1: PLOT.top, y2: PLOT.bottom }),
        el("circle", { class: "best", cx: x(peak), cy: y(atPeak), r: 5 }),
        el("text", { class: "label", x: x(peak) + (x(peak) > 330 ? 4 : 8), y: Math.min(y(atPeak) + 20, PLOT.bottom - 4), "text-anchor": x(peak) > 330 ? "end" : null },
          `peak: ${figure(atPeak)} ms`)]));
}
