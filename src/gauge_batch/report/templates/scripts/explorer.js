// The address holds the state: the filters, the heat map's axes and measure, and the open scenario.
function explore(plan) {
  const controls = document.querySelector("#controls");
  const fields = [...(controls?.elements ?? [])].filter((field) => field.name);
  const rows = [...document.querySelectorAll("#all-table tbody tr")];
  const panel = document.querySelector("#opened");
  const drawn = (number) => document.querySelector(`article[data-drawn="${number}"]`);
  const address = () => new URLSearchParams(location.hash.includes("=") ? location.hash.slice(1) : "");
  const field = (name) => controls.elements.namedItem(name);
  for (const gpu of controls ? plan.gpus.filter((each) => plan.scenarios.some(({ options }) => options.some((option) => option.gpu === each))) : []) {
    field("gpu").add(new Option(gpu.name));
  }
  const defaults = Object.fromEntries(fields.map(({ name, value }) => [name, value]));
  let opener, openNumber;

  function filter() {
    // A configuration is one GPU type, so "any" will not do.
    if (field("measure").value === "fits" && !field("gpu").value) field("gpu").value = controls.dataset.gpu || field("gpu").options[1].value;
    field("count").parentElement.hidden = field("measure").value !== "fits";
    const state = Object.fromEntries(fields.map(({ name, value }) => [name, value]));
    const words = state.search.toLowerCase().replaceAll(",", "").split(/\s+/);
    const chosen = [];
    for (const row of rows) {
      const scenario = plan.byNumber.get(Number(row.dataset.scenario));
      const onAxes = plan.axes.every((axis) => [undefined, "", axis.values[axis.of[scenario.position]]].includes(state[`only_${axis.name}`]));
      const text = `${row.textContent} ${scenario.subtitle}`.toLowerCase().replaceAll(",", "");
      row.hidden = !(onAxes && ["", scenario.options[0].status].includes(state.verdict) && words.every((word) => text.includes(word)));
      if (!row.hidden) chosen.push(scenario);
    }
    controls.querySelector("output").value = `${decimals(chosen.length, 0)} of ${decimals(rows.length, 0)} shown`;
    document.querySelector("#heat").replaceChildren(...(plan.axes.length ? heatMaps(plan, chosen, state) : []));
  }

  function open(number) {
    const scenario = plan.byNumber.get(number);
    if (number === openNumber) return;
    openNumber = number;
    panel.hidden = !scenario || Boolean(drawn(number));
    panel.replaceChildren(...(panel.hidden ? [] : [el("a", { href: "#scenario=", class: "close" }, "Close"), ...heading(scenario), details(plan, scenario, false)]));
    if (scenario) show(drawn(number) ?? panel);
    else if (opener != null) scrollTo(0, opener);
  }

  function show(target) {
    for (let node = target; node; node = node.parentElement) if (node instanceof HTMLDetailsElement) node.open = true;
    target.scrollIntoView();
    target.focus({ preventScroll: true });
  }

  function follow() {
    const state = address();
    const changed = fields.filter((each) => each.value !== (state.get(each.name) ?? defaults[each.name]));
    for (const each of changed) {
      each.value = state.get(each.name) ?? defaults[each.name];
      if (each.selectedIndex < 0) each.value = defaults[each.name];
    }
    if (controls && (changed.length || controls.hidden)) filter();
    if (controls) controls.hidden = false;
    open(state.get("scenario") ? Number(state.get("scenario")) : undefined);
  }

  function go(changes, method) {
    const state = address();
    for (const [name, value] of changes) value === (defaults[name] ?? "") ? state.delete(name) : state.set(name, value);
    history[method](null, "", `#${state}`);
  }

  controls?.addEventListener("submit", (event) => event.preventDefault());
  controls?.addEventListener("input", () => {
    filter();
    go(fields.map(({ name, value }) => [name, value]), "replaceState");
  });
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[href^='#']")?.getAttribute("href");
    const number = event.target.closest("[data-scenario]")?.dataset.scenario;
    const target = link?.slice(1) ?? (number && getSelection().isCollapsed ? `scenario=${number}` : "");
    if (!target || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    if (!target.includes("=")) return show(document.getElementById(target)); // a section, and the state stays
    const changes = new URLSearchParams(target);
    if (changes.get("scenario")) [opener, openNumber] = [scrollY, undefined];
    go(changes, "pushState");
    follow();
    if (changes.has("measure")) show(document.querySelector("#all"));
  });
  addEventListener("hashchange", follow);
  follow();
}

if (document.querySelector("#data")) {
  loadPlan(document.querySelector("#data")).then((plan) => {
    currency = plan.currency;
    for (const article of document.querySelectorAll("article[data-drawn]")) {
      article.append(details(plan, plan.byNumber.get(Number(article.dataset.drawn)), true));
    }
    if (document.querySelector("#opened")) explore(plan);
  });
}
