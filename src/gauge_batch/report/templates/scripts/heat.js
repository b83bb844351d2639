// The heat map: two axes make a table, the others make one table each, and so a cell is always one scenario.
const MAPS_SHOWN = 24;
const HEAT_SHADES = 5;
const CAPTIONS = {
  gpus: "the fewest GPUs that run it", rent: "the lowest rent an hour that runs it", purchase: "the lowest purchase price that runs it",
  token: "its lowest rent per million tokens",
};

const ruledOut = (option) => `✕ ${["misses target", "over budget"].includes(option?.status) ? option.status : "no"}`;

function leastBy(options, measure) {
  const known = options.filter((option) => measure(option) != null);
  const best = known.reduce((a, b) => (measure(b) < measure(a) ? b : a), known[0]);
  return best && { option: best, value: measure(best) };
}

function billed(price) {
  return (options) => {
    const found = leastBy(options, (option) => (option.fits_gpus && option.gpu[price] != null ? option.fits_gpus * option.gpu[price] : null));
    return found && { value: found.value, lines: [usd(found.value), `${decimals(found.option.fits_gpus, 0)} × ${found.option.gpu.name}`] };
  };
}

// Each gives a cell's lines, and either a value to shade by or a status.
const MEASURES = {
  gpus(options) {
    const byRent = [...options].sort((a, b) => (a.gpu.rent ?? Infinity) - (b.gpu.rent ?? Infinity));
    const found = leastBy(byRent, (option) => option.fits_gpus);
    return found && { value: found.value, lines: [count(found.value, "GPU"), found.option.gpu.name] };
  },
  rent: billed("rent"),
  purchase: billed("purchase"),
  token(options) {
    const found = leastBy(options.filter((option) => option.status === "fits"), (option) => option.per_mtok);
    return found && { value: found.value, lines: [roughUsd(found.value), `${decimals(found.option.gpus, 0)} × ${found.option.gpu.name}${found.option.on_paper ? " (data sheet alone)" : ""}`] };
  },
  fits([option], most) {
    const within = (gpus) => gpus != null && gpus <= most;
    if (within(option?.fits_gpus)) return { status: "fits", lines: ["✓ fits", `on ${decimals(option.fits_gpus, 0)}`] };
    const needs = option?.fits_gpus && `needs ${decimals(option.fits_gpus, 0)}`;
    return within(option?.tight_gpus) ? { status: "tight", lines: ["! tight", needs] } : { status: "no", lines: [needs ? "✕ no" : ruledOut(option), needs] };
  },
};

function measured(scenarios, state) {
  const cells = new Map(scenarios.map((scenario) => {
    const options = scenario.options.filter((option) => option.leads && (!state.gpu || option.gpu.name === state.gpu));
    const isTight = options.some((option) => option.tight_gpus && !option.fits_gpus);
    const none = options.some((option) => option.fits_gpus) ? { status: "unsupported", lines: ["no price"] }
      : isTight ? { status: "tight", lines: ["! only tight"] } : { status: "no", lines: [ruledOut(options[0])] };
    return [scenario, MEASURES[state.measure](options, Number(state.count)) ?? none];
  }));
  // Evenly in the logarithm. A small spread stays pale.
  const logs = [...cells.values()].filter((cell) => cell.value > 0).map((cell) => Math.log(cell.value));
  const [low, high] = [Math.min(...logs), Math.max(...logs)];
  for (const cell of cells.values()) {
    cell.status ??= `h${cell.value > 0 ? Math.round(((HEAT_SHADES - 1) * (Math.log(cell.value) - low)) / Math.max(high - low, 1)) : 0}`;
  }
  return cells;
}

function heatTable(title, scenarios, across, down, cells) {
  const at = (axis, scenario) => axis?.of[scenario.position] ?? 0;
  const used = (axis) => [...new Set(scenarios.map((scenario) => at(axis, scenario)))].sort((a, b) => a - b);
  const placed = new Map([...scenarios].reverse().map((scenario) => [`${at(down, scenario)} ${at(across, scenario)}`, scenario]));
  const cell = (scenario) => !scenario ? el("td", {}) : el("td", { class: cells.get(scenario).status, "data-scenario": scenario.number },
    el("a", { href: `#scenario=${scenario.number}`, title: scenario.label }, twoLines(cells.get(scenario).lines)));
  const columns = used(across);
  return el("div", { class: "scroll", role: "region", "aria-label": title || "Heat map", tabindex: 0 }, el("table", { class: "heat" },
    title && el("caption", {}, title),
    el("thead", {}, el("tr", {}, el("td", {}), el("th", { scope: "colgroup", colspan: columns.length }, across?.title)),
      el("tr", {}, el("th", { scope: "col" }, down?.title), columns.map((column) => el("th", { scope: "col" }, across?.values[column])))),
    el("tbody", {}, used(down).map((row) => el("tr", {}, el("th", { scope: "row", class: down?.kind }, down?.values[row]), columns.map((column) => cell(placed.get(`${row} ${column}`))))))));
}

function heatMaps(plan, scenarios, state) {
  const [across, down] = [state.x, state.y === state.x ? "" : state.y].map((name) => plan.axes.find((axis) => axis.name === name));
  // The optimizer tells serving from training already.
  const mapped = [across?.name, down?.name].flatMap((name) => (name === "optimizer" ? [name, "mode"] : name));
  const others = plan.axes.filter((axis) => !mapped.includes(axis.name));
  const grouped = new Map();
  for (const scenario of scenarios) {
    const key = others.map((axis) => axis.of[scenario.position]).join();
    grouped.get(key)?.push(scenario) ?? grouped.set(key, [scenario]);
  }
  // Scenarios that would each have a map of one cell share a list instead.
  const shown = [...grouped.values()].filter((group) => group.length > 1).slice(0, MAPS_SHOWN);
  const alone = [...grouped.values()].filter((group) => group.length === 1).flat().slice(0, MAPS_SHOWN);
  const byLabel = { title: "scenario", kind: "labels", of: plan.numbers.map((_, position) => position), values: plan.scenarios.map(({ label }) => label) };
  const cells = measured(scenarios, state);
  const title = ([first, ...rest]) => {
    const isOwnRow = plan.scenarios.some((other) => other.id !== first.id) && rest.length && rest.every((other) => other.id === first.id);
    const among = isOwnRow ? scenarios.filter((other) => other.id === first.id) : scenarios;
    const telling = others.filter((axis) => among.some((other) => axis.of[other.position] !== axis.of[first.position]));
    return [...new Set([isOwnRow && first.id, ...telling.map((axis) => axis.labels[axis.of[first.position]])])].filter(Boolean).join(" · ");
  };
  const left = scenarios.length - shown.flat().length - alone.length;
  const fitting = [...cells.values()].filter((cell) => cell.status === "fits").length;
  return [
    el("p", {}, state.measure === "fits"
      ? `${state.count} × ${state.gpu} runs ${decimals(fitting, 0)} of ${count(scenarios.length, "scenario")}.`
      : `Each cell is ${CAPTIONS[state.measure]} on ${state.gpu || "any GPU type"}. Darker is more.`),
    el("div", { class: "maps" }, shown.map((group) => heatTable(title(group), group, across, down, cells)),
      alone.length && heatTable("", alone, undefined, byLabel, cells)),
    left > 0 && el("p", { class: "note" }, `${count(left, "more scenario")} in the table below. Filter, or choose other axes, to map them.`),
  ].filter(Boolean);
}
