const collator = new Intl.Collator(undefined, { numeric: true });

function sortKey(cell) {
  if (!cell || cell.dataset.value === "") return null;
  return "value" in cell.dataset ? Number(cell.dataset.value) : cell.textContent.trim();
}

function sortBy(sorted, header) {
  const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of header.parentElement.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const body = sorted.tBodies[0];
  const keyed = Array.from(body.rows, (row) => [sortKey(row.cells[header.cellIndex]), row]);
  keyed.sort(([a], [b]) => {
    if (a === null || b === null) return (a === null) - (b === null); // blanks go last either way
    return sign * (typeof a === "number" ? a - b : collator.compare(a, b));
  });
  body.replaceChildren(...keyed.map(([, row]) => row));
}

function makeSortable(sorted) {
  for (const header of sorted.tHead.rows[0].cells) {
    header.append(el("button", { type: "button" }, [...header.childNodes]));
    header.addEventListener("click", () => sortBy(sorted, header));
  }
}

document.querySelectorAll("table.sortable").forEach(makeSortable);

// Blank fields stay out of the address, which is meant to be shared.
document.querySelector("form#fields")?.addEventListener("formdata", ({ formData }) => {
  for (const [name, value] of [...formData]) if (value === "") formData.delete(name);
});
