"use strict";
// Sorting and filtering. The page reads the same without them.

const collator = new Intl.Collator("en", { numeric: true });

function compareCells(a, b) {
  if ("order" in a.dataset && "order" in b.dataset) return a.dataset.order - b.dataset.order;
  return collator.compare(a.textContent, b.textContent);
}

function makeSortable(table, heading) {
  const button = document.createElement("button");
  button.append(...heading.childNodes);
  heading.append(button);
  heading.addEventListener("click", () => {
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const column = heading.cellIndex;
    const rows = [...table.tBodies[0].rows];
    table.tBodies[0].append(...rows.sort((a, b) => sign * compareCells(a.cells[column], b.cells[column])));
  });
}

function makeFilterable(table) {
  const input = Object.assign(document.createElement("input"), { type: "search", placeholder: "Filter rows" });
  const count = Object.assign(document.createElement("output"), { className: "quiet" });
  input.setAttribute("aria-label", "Filter rows");
  table.parentNode.before(input, count);
  input.addEventListener("input", () => {
    const words = input.value.toLowerCase().split(/\s+/);
    const rows = [...table.tBodies[0].rows];
    for (const row of rows) {
      const text = [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase();
      row.hidden = !words.every((word) => text.includes(word));
    }
    count.textContent = `${rows.filter((row) => !row.hidden).length} of ${rows.length} rows`;
  });
}

for (const table of document.querySelectorAll("table:not(.heat table, .choice)")) {
  const rows = table.tBodies[0].rows.length;
  if (rows > 1) for (const heading of table.tHead.rows[0].cells) makeSortable(table, heading);
  if (rows > 12) makeFilterable(table);
}
