"use strict";
// The page reads without this script, which adds sorting, filtering and search.
const collator = new Intl.Collator(undefined, { numeric: true });

function sortKey(cell) {
  if (!cell || cell.dataset.value === "") return null;
  return "value" in cell.dataset ? Number(cell.dataset.value) : cell.textContent.trim();
}

function sortBy(table, header) {
  const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of header.parentElement.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const body = table.tBodies[0];
  const keyed = Array.from(body.rows, (row) => [sortKey(row.cells[header.cellIndex]), row]);
  keyed.sort(([a], [b]) => {
    if (a === null || b === null) return (a === null) - (b === null); // blanks go last either way
    return sign * (typeof a === "number" ? a - b : collator.compare(a, b));
  });
  body.replaceChildren(...keyed.map(([, row]) => row));
}

for (const table of document.querySelectorAll("table.sortable")) {
  for (const header of table.tHead.rows[0].cells) {
    const button = document.createElement("button");
    button.type = "button";
    button.append(...header.childNodes);
    header.append(button);
    header.addEventListener("click", () => sortBy(table, header));
  }
}

for (const controls of document.querySelectorAll(".controls")) {
  const rows = Array.from(document.querySelector(`#${controls.dataset.table} tbody`).rows);
  const search = controls.querySelector("input");
  const selects = Array.from(controls.querySelectorAll("select"));
  const text = (row, select) => row.cells[select.dataset.column].textContent.trim();
  const haystacks = rows.map((row) => Array.from(row.cells, (cell) => cell.textContent).join(" ").toLowerCase());
  for (const select of selects) {
    for (const value of [...new Set(rows.map((row) => text(row, select)))].sort(collator.compare)) {
      select.add(new Option(value));
    }
  }
  const filter = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    rows.forEach((row, n) => {
      const chosen = selects.every((select) => !select.value || text(row, select) === select.value);
      row.hidden = !(chosen && words.every((word) => haystacks[n].includes(word)));
    });
    controls.querySelector("output").value = `${rows.filter((row) => !row.hidden).length} of ${rows.length} shown`;
  };
  controls.addEventListener("input", filter);
  controls.hidden = false;
  filter();
}

// Blank fields stay out of the address, which is meant to be shared.
document.querySelector("form#scenario")?.addEventListener("formdata", ({ formData }) => {
  for (const [name, value] of [...formData]) if (value === "") formData.delete(name);
});

function openLinked() {
  const target = document.getElementById(location.hash.slice(1));
  if (target instanceof HTMLDetailsElement) target.open = true;
}
addEventListener("hashchange", openLinked);
openLinked();
