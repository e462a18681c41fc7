"use strict";
// Draws one side of a rewrite. Text from a model only ever becomes a text node, never markup.

const CHARACTER = 6.7, LINE = 14, PADDING = 7, GAP_X = 14, GAP_Y = 28, LONGEST = 26, SMALLEST_SCALE = 0.8;
const ROLES = ["context", "kept", "changed"];

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  for (const child of children.flat()) element.append(child);
  return element;
}
const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const head = text => (text.length > LONGEST ? text.slice(0, LONGEST - 1) + "…" : text);
const tail = text => (text.length > LONGEST ? "…" + text.slice(1 - LONGEST) : text);
const wrapped = (text, most) => {
  const lines = (text.match(new RegExp(`\\S.{0,${LONGEST - 1}}(?= |$)|\\S+`, "g")) ?? []).map(head);
  return lines.length > most ? [...lines.slice(0, most - 1), head(lines.slice(most - 1).join(" "))] : lines;
};
const mean = values => values.reduce((sum, value) => sum + value, 0) / values.length;

// Rows from the results upward, so that each box lies just above its first reader.
// An edge that spans rows gets an empty box in each, which keeps it clear of the others.
function inRows(boxes) {
  const rows = [];
  const put = box => (rows[box.level] ??= []).push(box);
  for (const box of [...boxes].reverse()) {
    for (const source of box.sources) source.level = Math.max(source.level, box.level + 1);
  }
  const edges = boxes.flatMap(box => box.sources.map(source => {
    const stops = [box];
    for (let level = box.level + 1; level < source.level; level++) stops.push({level, width: 0, height: 0});
    stops.slice(1).forEach(put);
    return [...stops, source];
  }));
  boxes.forEach(put);
  for (const stops of edges) {
    stops.slice(1).forEach((stop, at) => {
      (stop.readers ??= []).push(stops[at]);
      (stops[at].above ??= []).push(stop);
    });
  }
  return {rows, edges};
}

// Each box goes over its readers, in the order of their operands, and is pushed aside only as far as it must be.
function layOut(rows) {
  for (const row of rows) {
    const over = (box, reader) => reader.x + reader.above.indexOf(box) - (reader.above.length - 1) / 2;
    for (const box of row) box.wish = box.readers ? mean(box.readers.map(reader => over(box, reader))) : 0;
    row.sort((a, b) => a.wish - b.wish);
    let edge = -Infinity;
    for (const box of row) {
      box.x = Math.max(box.wish, edge + box.width / 2);
      edge = box.x + box.width / 2 + GAP_X;
    }
    const drift = mean(row.map(box => box.x - box.wish));
    for (const box of row) box.x -= drift;
  }
  let y = 0;
  for (const row of [...rows].reverse()) {
    const height = Math.max(...row.map(box => box.height));
    for (const box of row) Object.assign(box, {height: box.height || height, y: y + (height - (box.height || height)) / 2});
    y += height + GAP_Y;
  }
  const left = Math.min(...rows.flat().map(box => box.x - box.width / 2)) - 2;
  return {left, width: Math.max(...rows.flat().map(box => box.x + box.width / 2)) + 2 - left, height: y - GAP_Y + 4};
}

function edgePath(stops) {
  const [source, ...below] = [...stops].reverse();
  let [x, y] = [source.x, source.y + source.height], path = `M${x} ${y}`, last = source;
  for (const stop of below) {
    const lanes = [...stop.above].sort((a, b) => a.x - b.x);
    const entry = stop.x + stop.width * ((lanes.indexOf(last) + 1) / (lanes.length + 1) - 0.5), middle = (y + stop.y) / 2;
    path += `C${x} ${middle} ${entry} ${middle} ${entry} ${stop.y - 5}V${stop.width ? stop.y : stop.y + stop.height}`;
    [x, y, last] = [entry, stop.y + stop.height, stop];
  }
  return svg("path", {d: path, "marker-end": "url(#arrow)"});
}

// `entries` are {node, role, operands}, operands first. `pick` is called with the node that is clicked.
function draw(entries, isHit, pick) {
  const boxes = [];
  for (const {node, role, operands} of entries) {
    const lines = [head(node.op), tail(node.name), ...wrapped(role ? node.details : "", 3), ...wrapped(node.type, 3)]
      .filter(Boolean);
    const width = Math.max(...lines.map(line => line.length)) * CHARACTER + 2 * PADDING;
    const sources = operands.map(at => boxes[at]);
    boxes.push({node, role, lines, width, sources, height: lines.length * LINE + PADDING, level: 0});
  }
  const {rows, edges} = inRows(boxes), {left, width, height} = layOut(rows);
  const shapes = boxes.map(({node, role, lines, x, y, width, height}) =>
    svg("g", {class: ROLES[role] + (isHit(node) ? " hit" : ""), click: () => pick(node)},
      svg("title", {}, [node.op, node.name, node.labels, node.details, node.type].filter(Boolean).join("\n")),
      svg("rect", {x: x - width / 2, y, width, height, rx: 5}),
      lines.map((line, at) => svg("text", {x, y: y + (at + 1) * LINE}, line))));
  const arrow = svg("marker", {id: "arrow", refX: 6, refY: 3, markerWidth: 6, markerHeight: 6, orient: "auto"},
    svg("path", {d: "M0 0L6 3L0 6z"}));
  const picture = svg("svg", {viewBox: `${left} -2 ${width} ${height}`}, arrow, edges.map(edgePath), shapes);
  picture.style.cssText = `width: ${width * SMALLEST_SCALE}px; min-width: min(100%, ${width}px)`;
  return picture;
}
