
// Text from the results only ever goes into textContent, so it stays text.
const DATA = JSON.parse(document.getElementById("data").textContent);

function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

function figure(parent, svg, caption) {
  const node = add(parent, "figure");
  node.append(svg);
  add(node, "figcaption", caption);
}

function tensorsOf(row) {
  return DATA.tensors[row.tensors].map(([name, rank, difference, gap, noise, visible, largest, why]) => (
    { name: DATA.texts[name], rank, verdict: DATA.verdicts[rank], difference, gap, noise, visible, largest, why: DATA.texts[why] }
  ));
}

function tensorTable(parent, tensors) {
  const table = add(add(parent, "div", "", "scroll"), "table", "", "plain");
  const head = add(add(table, "thead"), "tr"), body = add(table, "tbody");
  const heads = ["tensor, the worst first", "verdict", "relative difference", "gap", "noise", "smallest visible fault", "largest difference", ""];
  // A tensor that is all noise has a large relative difference, so only those that fail are ranked by it.
  const size = tensor => (tensor.verdict.fails ? tensor.difference : tensor.largest) ?? 0;
  for (const text of heads) add(head, "th", text);
  for (const tensor of [...tensors].sort((a, b) => b.rank - a.rank || size(b) - size(a))) {
    const line = add(body, "tr");
    add(line, "td", tensor.name);
    add(add(line, "td"), "span", `${tensor.verdict.symbol} ${tensor.verdict.word}`, `mark ${tensor.verdict.word}`);
    for (const value of [tensor.difference, tensor.gap, tensor.noise, tensor.visible, tensor.largest]) {
      add(line, "td", value ? value.toExponential(1) : value ?? "", "number");
    }
    add(line, "td", tensor.why ?? "");
  }
}

function fill(panel, row) {
  const [title, log, ...paragraphs] = row.texts.map(number => DATA.texts[number]), tensors = tensorsOf(row);
  add(panel, "h4", title);
  for (const text of paragraphs) add(panel, "p", text);
  if (log) add(panel, "pre", log);
  if (tensors.some(tensor => typeof tensor.difference === "number")) {
    figure(panel, depthPlot(tensors), "The gap is the relative difference that is left under every nudge of the inputs, and the noise " +
      "is how much a nudge reshuffles it. Round-off has a gap near its noise; a fault stands far above.");
  }
  if (row.drift) {
    figure(panel, driftPlot(row.drift), "The relative distance of the trainable variables. Where the two curves keep together, " +
      "the training magnifies any round-off. A curve ends where its values stop being finite.");
  }
  if (tensors.length) tensorTable(panel, tensors);
}

function closeRow() {
  document.querySelector(".opened")?.remove();
  document.querySelector("[aria-expanded=true]")?.setAttribute("aria-expanded", "false");
}

function openRow(button) {
  closeRow();
  const line = button.closest("tr"), opened = Object.assign(document.createElement("tr"), { className: "opened" });
  line.after(opened);
  fill(Object.assign(add(opened, "td"), { colSpan: line.cells.length }), DATA.rows[button.dataset.row]);
  button.setAttribute("aria-expanded", "true");
}

function applyFilter() {
  closeRow();
  const words = document.getElementById("filter").value.toLowerCase().split(/[\s,]+/);
  const onlyFailures = document.getElementById("failures").checked;
  for (const section of document.querySelectorAll(".case")) {
    for (const line of section.querySelectorAll(".line")) {
      const text = `${section.firstElementChild.textContent} ${line.cells[0].textContent}`.toLowerCase();
      line.hidden = !words.every(word => text.includes(word)) || (onlyFailures && !line.classList.contains("fails"));
    }
    section.hidden = !section.querySelector(".line:not([hidden])");
  }
  const all = document.querySelectorAll(".line").length, hidden = document.querySelectorAll(".line[hidden]").length;
  document.getElementById("count").textContent = hidden ? `${all - hidden} of ${all} lines` : "";
}

function goTo(address) {
  const button = /^#row-\d+$/.test(address) && document.querySelector(address);
  if (!button) return;
  if (button.closest("tr").hidden) {
    document.getElementById("filter").value = "";
    document.getElementById("failures").checked = false;
    applyFilter();
  }
  openRow(button);
  button.scrollIntoView({ block: "start" });
}

document.addEventListener("click", ({ target }) => {
  const link = target.closest("#glance a"), clicked = target.closest("[data-row]");
  if (link) goTo(link.hash);
  if (!clicked) return;
  const button = document.getElementById(`row-${clicked.dataset.row}`), before = button.getBoundingClientRect().top;
  if (button.getAttribute("aria-expanded") === "true") closeRow();
  else openRow(button);
  scrollBy(0, button.getBoundingClientRect().top - before);  // a row that closed above must not move this one
});
document.addEventListener("input", applyFilter);
addEventListener("hashchange", () => goTo(location.hash));
goTo(location.hash);
