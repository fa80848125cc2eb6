"use strict";

const BLANK = document.getElementById("blank-plot").content.firstElementChild;
const FRAME = { width: 700, height: 280, left: 52, right: 676, top: 34, bottom: 236 };
const MARKERS = {
  main: (x, y) => `M${x - 2.2} ${y}a2.2 2.2 0 1 0 4.4 0a2.2 2.2 0 1 0 -4.4 0`,
  beside: (x, y) => `M${x} ${y - 3.5}l3.5 6h-7z`,
  fault: (x, y) => `M${x - 4} ${y - 4}l8 8m0 -8l-8 8`,
  limit: (x, y) => `M${x - 6} ${y}h12`,
};

function draw(parent, tag, attributes, text = "") {
  const node = parent.appendChild(document.createElementNS(BLANK.namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

// A logarithmic axis, with a line of its own at the bottom for exact zeros. Returns the height of a value.
function drawValueAxis(svg, values) {
  const powers = values.filter(value => value > 0).map(Math.log10);
  const high = powers.length ? Math.ceil(powers.reduce((a, b) => Math.max(a, b))) : 0;
  const low = Math.min(Math.floor(powers.reduce((a, b) => Math.min(a, b), high)), high - 1);
  const base = FRAME.bottom - 18, every = Math.ceil((high - low) / 8);
  const height = power => base - (power - low) / (high - low) * (base - FRAME.top);
  const ticks = [[FRAME.bottom, "0"]];
  for (let power = high; power >= low; power -= every) ticks.push([height(power), power ? `1e${power}` : "1"]);
  for (const [y, label] of ticks) {
    draw(svg, "path", { class: "rule", d: `M${FRAME.left} ${y}H${FRAME.right}` });
    draw(svg, "text", { x: FRAME.left - 8, y: y + 4, "text-anchor": "end" }, label);
  }
  return value => value > 0 ? height(Math.log10(value)) : FRAME.bottom;
}

// Each series has a name, a look (a key of MARKERS), points as [x, value, tooltip], and whether a line joins them.
function plot(title, axisName, [first, last], series) {
  const svg = BLANK.cloneNode();
  svg.setAttribute("viewBox", `0 0 ${FRAME.width} ${FRAME.height}`);
  svg.setAttribute("aria-label", title);
  const shown = series
    .map(one => ({ ...one, points: one.points.filter(([, value]) => typeof value === "number") }))
    .filter(one => one.points.length);
  const up = drawValueAxis(svg, shown.flatMap(one => one.points.map(([, value]) => value)));
  const across = x => FRAME.left + 12 + (last > first ? (x - first) / (last - first) : 0.5) * (FRAME.right - FRAME.left - 24);
  for (const x of new Set([0, 1, 2, 3, 4].map(part => Math.round(first + part * (last - first) / 4)))) {
    draw(svg, "text", { x: across(x), y: FRAME.bottom + 18, "text-anchor": "middle" }, x);
  }
  draw(svg, "text", { x: FRAME.width / 2, y: FRAME.height - 8, "text-anchor": "middle" }, axisName);
  let keyAt = FRAME.left + 6;
  for (const { name, look, points, joined } of shown) {
    draw(svg, "path", { class: look, d: MARKERS[look](keyAt, 14) });
    draw(svg, "text", { x: keyAt + 10, y: 18 }, name);
    keyAt += 34 + 6 * name.length;
    if (joined) draw(svg, "polyline", { class: look, points: points.map(([x, value]) => `${across(x)},${up(value)}`).join(" ") });
    for (const [x, value, tooltip] of points) {
      const marker = draw(svg, "path", { class: look, d: MARKERS[look](across(x), up(value)) });
      draw(marker, "title", {}, `${tooltip}: ${value.toPrecision(2)}`);
    }
  }
  return svg;
}

function depthPlot(tensors) {
  const points = pick => tensors.map((tensor, index) => [index + 1, pick(tensor), tensor.name]);
  const gap = tensor => tensor.verdict.word === "identical" ? 0 : tensor.gap ?? tensor.difference;
  return plot("Gap against noise", "tensor, in the step's order: for gradients, from the first layer to the last", [1, tensors.length], [
    { name: "noise", look: "beside", points: points(tensor => tensor.noise) },
    { name: "gap", look: "main", points: points(tensor => tensor.verdict.fails ? null : gap(tensor)) },
    { name: "gap that fails", look: "fault", points: points(tensor => tensor.verdict.fails ? gap(tensor) : null) },
    { name: "smallest visible fault", look: "limit", points: tensors.length > 40 ? [] : points(tensor => tensor.visible || null) },
  ]);
}

function driftPlot({ steps, between, last_bit }) {
  const points = values => values.map((value, index) => [steps[index], value, `step ${steps[index]}`]);
  return plot("Drift over the steps", "step", [steps[0], steps[steps.length - 1]], [
    { name: "between the two arms", look: "main", points: points(between), joined: true },
    { name: "within one arm, after a change in the last bit", look: "beside", points: points(last_bit), joined: true },
  ]);
}
