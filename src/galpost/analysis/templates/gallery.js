"use strict";
// Users' text enters the page only as text nodes and attribute values.

const byId = id => document.getElementById(id);
const { text, pictures, numbers, notes, values, plane, meanings, colours } = JSON.parse(byId("contents").textContent);
const main = document.querySelector("main");

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}
const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const options = names => names.map(name => html("option", { value: name }, name));
const short = value => String(Number(value.toPrecision(3)));

// An axis maps values to pixels between two ends.
function axis(first, last, from, to, log = false) {
  const scale = log ? Math.log10 : value => value;
  const place = value => from + (to - from) * (scale(value) - scale(first)) / (scale(last) - scale(first));
  const low = Math.min(first, last), high = Math.max(first, last), decades = log ? Math.log10(high / low) : 0;
  let ticks;
  if (decades > 0.8) {
    const powers = Array.from({ length: decades + 2 }, (_, n) => 10 ** (Math.floor(Math.log10(low)) + n));
    ticks = powers.flatMap(power => (decades > 3 ? [1] : decades > 1.6 ? [1, 3] : [1, 2, 5]).map(n => n * power));
  } else {
    const power = 10 ** Math.floor(Math.log10((high - low) / 5));
    const step = power * [1, 2, 5, 10].find(factor => (high - low) / (factor * power) <= 6);
    ticks = Array.from({ length: 8 }, (_, n) => step * (Math.floor(low / step) + n));
  }
  return Object.assign(place, { from, to, ticks: ticks.filter(tick => tick >= low && tick <= high) });
}

function frame(x, y, xName, yName) {
  const centred = { "text-anchor": "middle" }, name = tick => String(Number(tick.toPrecision(6)));
  const marks = [...x.ticks.map(t => `M${x(t)} ${y.from}v-4`), ...y.ticks.map(t => `M${x.from} ${y(t)}h4`)];
  return [
    svg("path", { d: `M${x.from} ${y.from}H${x.to}V${y.to}H${x.from}z${marks.join("")}`, fill: "none", stroke: "#777" }),
    ...x.ticks.map(tick => svg("text", { x: x(tick), y: y.from + 12, ...centred }, name(tick))),
    ...y.ticks.map(tick => svg("text", { x: x.from - 3, y: y(tick) + 4, "text-anchor": "end" }, name(tick))),
    svg("text", { x: (x.from + x.to) / 2, y: y.from + 25, ...centred }, xName),
    svg("text", { transform: `translate(10 ${(y.from + y.to) / 2}) rotate(-90)`, ...centred }, yName),
  ];
}

// The data, model and residual lie side by side in one image, of which each panel shows a part.
function panel(picture, title, place) {
  const SIDE = 190, [width, height] = picture.size, zoom = SIDE / Math.max(width, height);
  const ellipse = ([x, y, rx, ry, angle], kind) =>
    svg("ellipse", { class: kind, rx, ry, transform: `translate(${x} ${y}) rotate(${angle})` });
  const pixels = svg("svg", { width: zoom * width, height: zoom * height, viewBox: `0 0 ${width} ${height}` },
    svg("image", { href: picture.image, x: -place * width, width: picture.titles.length * width, height }));
  const marks = [svg("text", { x: 4, y: 13 }, title)];
  if (place === 0) {
    pixels.append(ellipse(picture.target, "target"), ...picture.neighbours.map(one => ellipse(one, "neighbour")));
    marks.push(
      svg("path", { d: `M6 184h${zoom * picture.bar[0]}`, stroke: "#d55e00", "stroke-width": 2 }),
      svg("text", { x: 6, y: 179 }, picture.bar[1]),
      ...Object.entries(picture.compass).flatMap(([name, [x, y]]) => [
        svg("path", { d: `M164 164l${13 * x} ${13 * y}`, stroke: "#d55e00", "stroke-width": 1.5 }),
        svg("text", { x: 164 + 20 * x, y: 168 + 20 * y, "text-anchor": "middle" }, name),
      ]));
  }
  return svg("svg", { viewBox: `0 0 ${SIDE} ${SIDE}`, role: "img", "aria-label": title }, pixels, ...marks);
}

function profile({ radii, curves: { data, low, high, ...models }, limits: [faint, bright], unit }) {
  const x = axis(0, 1.04 * radii.at(-1), 40, 246), y = axis(faint, bright, 160, 2);
  const below = y.from + 99, at = magnitude => (magnitude === null ? below : y(magnitude));
  const lines = Object.entries(models);
  const marks = svg("svg", { width: x.to, height: y.from },
    ...lines.map(([name, curve]) => svg("polyline", {
      points: curve.map((magnitude, ring) => `${x(radii[ring])},${at(magnitude)}`).join(" "),
      fill: "none", stroke: colours[name], "stroke-width": 1.5,
    })),
    ...radii.flatMap((radius, ring) => [
      svg("path", { d: `M${x(radius)} ${at(low[ring])}V${at(high[ring])}`, stroke: "#444" }),
      svg("circle", { cx: x(radius), cy: at(data[ring]), r: 2 }),
    ]));
  const key = lines.map(([name], line) =>
    svg("text", { x: 241, y: 15 + 12 * line, "text-anchor": "end", style: `fill:${colours[name]}` }, name));
  return svg("svg", { class: "profile", width: 250, height: 190, role: "img", "aria-label": "Radial profile" },
    marks, ...key, ...frame(x, y, "Semi-major axis (arcsec)", unit));
}

const band = picture => html("div", { class: "panels" },
  html("div", { class: "strip" }, ...picture.titles.map((title, place) => panel(picture, title, place))),
  ...(picture.radii.length ? [profile(picture)] : []));

function card(row) {
  const picture = pictures[row.index], problem = text.error[row.index] || picture.problem;
  const known = notes.filter(name => numbers[name][row.index] !== null);
  const lines = Object.entries(values).filter(([, cells]) => cells[row.index].length);
  return html("article", { tabindex: -1 },
    html("header", {},
      row.box,
      html("h2", {}, row.id),
      html("span", {}, text.morphology[row.index]),
      ...row.flags.map(flag => html("span", { class: "flag", title: meanings[flag] ?? "" }, flag)),
      html("span", { class: "quiet" }, known.map(name => `${name} ${brief(numbers[name][row.index])}`).join(", "))),
    html("div", { class: "panels" },
      ...(picture.image ? [html("div", { class: "bands" }, ...[picture, ...picture.others].map(band))] : []),
      html("table", {}, ...lines.map(([name, cells]) =>
        html("tr", {}, html("th", {}, name), ...cells[row.index].map(cell => html("td", {}, cell))))),
      ...(problem ? [html("p", {}, problem)] : [])));
}
const brief = value => (Math.abs(value) < 1 ? value.toFixed(2) : short(value));

const rows = text.object_id.map((id, index) => {
  const flags = text.flags[index].split(",").map(flag => flag.trim()).filter(Boolean);
  const row = { id, index, flags, box: html("input", { type: "checkbox", "aria-label": `Mark ${id}` }) };
  row.card = card(row);
  row.card.addEventListener("click", () => moveTo(row));
  row.box.addEventListener("change", marksChanged);
  return row;
});
numbers["number of flags"] = rows.map(row => row.flags.length);
let shown = rows, current = null, region = null;

const kinds = new Map([
  ["all rows", () => true],
  ["no flag", row => !row.flags.length],
  ["any flag", row => row.flags.length > 0],
  ["marked", row => row.box.checked],
  ["unmarked", row => !row.box.checked],
  ...rows.flatMap(row => row.flags).sort().map(flag => [flag, row => row.flags.includes(flag)]),
  ...text.morphology.filter(Boolean).sort().map(label => [label, row => text.morphology[row.index] === label]),
]);

function addRange() {
  const ends = ["from", "to"].map(end => html("input", { type: "number", step: "any", placeholder: end, "aria-label": end }));
  const column = html("select", { "aria-label": "Column to limit" }, ...options(Object.keys(numbers)));
  byId("ranges").append(html("div", { class: "line" }, column, ...ends));
}

function passes(row) {
  const inRange = ({ children: [column, low, high] }) => {
    const value = numbers[column.value][row.index] ?? NaN;
    return (low.value === "" || value >= low.valueAsNumber) && (high.value === "" || value <= high.valueAsNumber);
  };
  return kinds.get(byId("kind").value)(row)
    && row.id.toLowerCase().includes(byId("search").value.trim().toLowerCase())
    && [...byId("ranges").children].every(inRange)
    && (!region || region(row));
}

function refresh() {
  const name = byId("sort").value, sign = byId("descending").checked ? -1 : 1;
  const key = row => (name ? (numbers[name] ?? text[name])[row.index] : row.index);
  const order = (a, b) => (typeof a === "string" ? a.localeCompare(b, "en", { numeric: true }) : a - b);
  shown = rows.filter(passes).sort((a, b) => (key(a) === null) - (key(b) === null) || sign * order(key(a), key(b)));
  main.replaceChildren(...shown.map(row => row.card), main.lastElementChild);
  byId("none").hidden = shown.length > 0;
  for (const row of rows) row.point?.classList.toggle("out", !row.card.isConnected);
  scrollTo(0, 0);
  moveTo(shown[0]);
  count();
}

function moveTo(row, scroll = false) {
  for (const element of [current?.card, current?.point]) element?.classList.remove("current");
  current = row;
  for (const element of [row?.card, row?.point]) element?.classList.add("current");
  if (row && scroll) {
    row.card.focus({ preventScroll: true });
    row.card.scrollIntoView({ block: "center" });
  }
}

const marked = () => rows.filter(row => row.box.checked);
function count() {
  byId("count").textContent = `${shown.length} of ${rows.length} shown, ${marked().length} marked`;
  byId("save").disabled = !marked().length;
}

// Marks outlive a reload, except where a notebook's sandbox or the browser's settings forbid storage.
function stored(use) {
  try {
    use(localStorage, `galpost marks ${location.pathname}`);
  } catch {}
}
function marksChanged() {
  stored((store, key) => store.setItem(key, JSON.stringify(marked().map(row => row.id))));
  count();
}
function mark(some, checked) {
  for (const row of some) row.box.checked = checked;
  marksChanged();
}

function save() {
  const quoted = cell => (/^[\w.+-]+$/.test(cell) ? cell : `"${cell.replaceAll('"', '""')}"`);
  const lines = ["object_id", ...marked().map(row => quoted(text.csv[row.index]))];
  const file = new Blob([lines.join("\n") + "\n"], { type: "text/csv" });
  html("a", { href: URL.createObjectURL(file), download: "marked.csv" }).click();
}

function clearFilters() {
  byId("search").value = "";
  byId("kind").selectedIndex = 0;
  byId("ranges").replaceChildren();
  byId("region")?.setAttribute("d", "");
  region = null;
  addRange();
  refresh();
}

function drawPlane(plot) {
  const [x, y] = [[plane.x, 44, 270], [plane.y, 198, 6]].map(([{ chosen, log }, from, to]) => {
    const known = chosen.filter(value => value !== null && (value > 0 || !log));
    const low = Math.min(...known), high = Math.max(...known);
    const margin = log ? (high / low) ** 0.06 * 1.1 : 0.06 * (high - low) + 0.1;
    return log ? axis(low / margin, high * margin, from, to, true) : axis(low - margin, high + margin, from, to);
  });
  const place = (set, n) => [x(plane.x[set][n] ?? NaN), y(plane.y[set][n] ?? NaN)];
  const inside = ([across, down]) => across >= x.from && across <= x.to && down <= y.from && down >= y.to;
  const dots = plane.x.all.map((_, n) => place("all", n)).filter(inside).map(spot => `M${spot}h0`);
  const box = svg("path", { id: "region", fill: "#0072b222", stroke: "#0072b2" });
  plot.append(svg("path", { d: dots.join(""), stroke: "#c4c4c4", "stroke-width": 2.5, "stroke-linecap": "round" }),
    ...frame(x, y, plane.x.name, plane.y.name), box);
  const placed = rows.filter(row => inside((row.spot = place("chosen", row.index))));
  for (const row of placed) {
    const [cx, cy] = row.spot;
    plot.append(row.point = svg("circle", { cx, cy, r: 2.8, class: row.flags.length ? "flagged" : "" }, svg("title", {}, row.id)));
  }

  let start = null;
  const spot = event => [event.x - plot.getBoundingClientRect().x, event.y - plot.getBoundingClientRect().y];
  const apart = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]), CLICK = 5;
  plot.onpointerdown = event => {
    start = spot(event);
    plot.setPointerCapture(event.pointerId);
  };
  plot.onpointermove = event => {
    const end = spot(event);
    if (start && apart(start, end) > CLICK) box.setAttribute("d", `M${start}H${end[0]}V${end[1]}H${start[0]}z`);
  };
  plot.onpointerup = event => {
    const from = start, end = spot(event);
    start = null;
    if (!from) return;
    if (apart(from, end) > CLICK) {
      region = row => row.spot.every((value, n) => (value - from[n]) * (value - end[n]) <= 0);
      return refresh();
    }
    const near = placed.filter(row => row.card.isConnected && apart(row.spot, end) < CLICK);
    if (near.length) return moveTo(near.sort((a, b) => apart(a.spot, end) - apart(b.spot, end))[0], true);
    region = null;
    box.setAttribute("d", "");
    refresh();
  };
}

// After scrolling by hand, keys act on what is in sight.
function inSight() {
  const visible = ({ card }) => card.getBoundingClientRect().bottom > 60 && card.getBoundingClientRect().top < innerHeight;
  return current && visible(current) ? current : shown.find(visible) ?? current;
}
const step = by => moveTo(shown[shown.indexOf(inSight()) + by] ?? inSight(), true);
function toggle() {
  moveTo(inSight());
  if (current) mark([current], !current.box.checked);
}
const keys = {
  j: () => step(1), ArrowDown: () => step(1), k: () => step(-1), ArrowUp: () => step(-1),
  Home: () => moveTo(shown[0], true), End: () => moveTo(shown.at(-1), true),
  m: toggle, " ": toggle, s: () => byId("save").click(), "/": () => byId("search").focus(), Escape: clearFilters,
};
addEventListener("keydown", event => {
  const typing = event.target.matches("select, input:not([type=checkbox])");
  const pressing = event.key === " " && event.target.matches("button, input, summary");
  if (typing && event.key === "Enter") return moveTo(current, true);
  if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey || pressing) return;
  if (typing && event.key !== "Escape") return;
  if (typing) event.target.blur();
  event.preventDefault();
  keys[event.key]();
});

byId("sort").append(...options(["object_id", "flags", ...Object.keys(numbers)]));
byId("kind").append(...options([...kinds.keys()]));
document.querySelector("aside").addEventListener("input", refresh);
byId("add").onclick = addRange;
byId("clear").onclick = clearFilters;
byId("mark").onclick = () => mark(shown, true);
byId("unmark").onclick = () => mark(shown, false);
byId("save").onclick = save;
stored((store, key) => {
  const earlier = new Set(JSON.parse(store.getItem(key)));
  for (const row of rows) row.box.checked = earlier.has(row.id);
});
if (plane) drawPlane(byId("plane"));
else byId("plane").remove();
clearFilters();
