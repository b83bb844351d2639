// One scenario in full, drawn from the embedded data.
async function loadPlan(source) {
  let json = source.textContent;
  if (source.type === "application/gzip") {
    const bytes = Uint8Array.from(atob(json), (character) => character.charCodeAt(0));
    json = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
  }
  const plan = JSON.parse(json);
  plan.byNumber = new Map(plan.numbers.map((number, position) => [number, Object.assign(plan.scenarios[position], { number, position, options: [] })]));
  const columns = Object.entries(plan.options);
  plan.options.scenario.forEach((number, row) => {
    const option = {};
    for (const [name, values] of columns) option[name] = values[row];
    option.gpu = plan.gpus[option.gpu_index];
    plan.byNumber.get(number).options.push(option);
  });
  return plan;
}

function speedCell(option) {
  if (option.rate) return numberCell(-option.rate, twoLines([`${figure(option.rate)} tokens/s a GPU`, option.days && `${figure(option.days)} days`]));
  return numberCell(option.tpot_ms, option.tpot_ms ? twoLines([`${figure(option.tpot_ms)} ms a token`, `first in ${figure(option.ttft_ms)} ms`]) : MISSING);
}

function optionCells(option) {
  const yours = option.gpu.yours ? [" ", el("span", { class: "tag yours" }, option.gpu.yours)] : null;
  const paper = option.on_paper ? [" ", el("span", { class: "tag paper" }, "data sheet alone")] : null;
  return [numberCell(option.rank, String(option.rank ?? MISSING)), el("td", { class: "option" }, option.hardware, yours, paper, el("small", {}, option.layout))];
}

function rankingTable(scenario, units) {
  const rows = scenario.options.filter((option) => option.listed).map((option) => [
    optionCells(option),
    el("td", { class: "gauge", "data-value": option.needed ?? "" },
      option.limit && bar([["Weights", option.needed]], { limit: option.limit, capacity: option.limit, span: Math.max(option.needed, option.limit) }, 10),
      el("small", {}, `${size(option.needed, units)} of ${size(option.limit, units)}`)),
    el("td", {}, tag(option.status)), speedCell(option),
    numberCell(option.rent, option.rent == null ? MISSING : twoLines([scenario.unit === "an hour" ? usd(option.rent) : roughUsd(option.rent), scenario.unit])),
    el("td", { class: "why" }, option.why_not),
  ]);
  return table("Options", [">Rank", "Option", "Memory", "Verdict", ">Speed", ">Rent", "Why not"], rows, "sortable");
}

function losersTable(label, options, rankBy) {
  const [price, header] = rankBy === "purchase" ? ["purchase", ">To buy one"] : ["rent", ">One, an hour"];
  const rows = options.map((option) => [
    optionCells(option), numberCell(option.gpu[price], usd(option.gpu[price])), el("td", {}, tag(option.status)),
    el("td", { class: "why" }, twoLines([option.why_not, option.why_not_fewer && `Not fewer; ${option.why_not_fewer}`])),
  ]);
  return table(label, [">Rank", "Its best option", header, "Verdict", "Why it lost"], rows, "sortable");
}

function fixesTable(fixes) {
  const rows = fixes.map((fix) => [
    el("td", { class: "why" }, twoLines(fix.change)), el("td", {}, fix.effect), el("td", { class: "option" }, twoLines(fix.option)),
    el("td", {}, tag(fix.status)), el("td", { class: "n" }, twoLines(fix.needs)), el("td", { class: "n" }, twoLines(fix.rent)),
  ]);
  return table("Fixes", ["Change", "Effect", "Then", "Verdict", ">Needs", ">Rent"], rows);
}

function heading(scenario) {
  return [el("h3", {}, scenario.label), el("p", { class: "note" }, scenario.subtitle),
    el("dl", { class: "facts" }, scenario.facts.map(([term, text]) => [el("dt", {}, term), el("dd", {}, text)]))];
}

// `folded` keeps a scenario short where several stand on the page.
function details(plan, scenario, folded) {
  for (const option of scenario.options) option.hardware = `${decimals(option.gpus ?? 1, 0)} × ${option.gpu.name}`;
  const leads = scenario.options.filter((option) => option.leads);
  const cheaper = leads.filter((option) => option.is_cheaper);
  const others = leads.filter((option) => !option.is_cheaper && !option.listed);
  const part = (title, open, kind, ...content) => el("details", { open: open ? "" : null, class: kind }, el("summary", {}, title), content);
  const command = ([role, line]) => [el("p", { class: "note" }, `${role}:`), el("pre", {}, line)];
  return el("div", {},
    scenario.fixes.length && [el("h4", {}, "What would fix it"), fixesTable(scenario.fixes)],
    el("div", { class: "pair" }, memoryFigure(scenario.memory, plan.units), costFigure(scenario, scenario.options, plan.rankBy)),
    scenario.load && el("div", { class: "pair" }, scenario.load.curves.map((curve) => loadFigure(scenario.load, curve))),
    el("h4", {}, scenario.options[0].rank ? "Ranking, with each GPU type's best option" : "Nearest misses"), rankingTable(scenario, plan.units),
    scenario.benchmark.length && part("The benchmark that decides", !folded, "printed", scenario.benchmark.map(command)),
    scenario.launchers.length && part("Launcher settings", true, "printed", scenario.launchers.map(command)),
    cheaper.length && part(`Why each cheaper GPU lost (${cheaper.length})`, !folded, null, losersTable("Cheaper GPUs", cheaper, plan.rankBy)),
    others.length && part(`Why not the other ${count(others.length, "GPU")}`, false, null, losersTable("Other GPUs", others, plan.rankBy)),
    part("The arithmetic", false, "printed", el("ol", {}, scenario.steps.map((step) => el("li", {}, step))),
      scenario.defaults && el("p", { class: "note" }, `Blanks taken as: ${scenario.defaults}.`)));
}
