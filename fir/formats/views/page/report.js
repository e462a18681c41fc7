// The searchable lists. Only a page of rows and one rewrite are in the document at a time.
// The address holds the tab, the query and the chosen row, so a view can be linked to.

const PAGE = 100, MOST_BOXES = 40;
const byId = id => document.getElementById(id);
const data = JSON.parse(byId("data").textContent), texts = data.texts, summaries = new Map(data.summaries);
const nodes = data.nodes.map(parts => {
  const [op, name, labels, type, details] = parts.map(at => texts[at]);
  return {op, name, labels, type, details};
});
const side = boxes => boxes.map(([node, role, ...operands]) => ({node: nodes[node], role, operands}));
const rewrites = data.steps.map(([rule, exact, body, isPass, before, after], at) => {
  const sides = [side(before), side(after)], rules = [texts[rule]];
  const own = sides.map(boxes => boxes.filter(box => box.role).map(box => box.node));
  const root = own[0].at(-1) ?? own[1].at(-1);
  return {
    at, rules, exact, sides, body: texts[body], nodes: own.flat(),
    title: `${at + 1}. ${rules[0]}`,
    subtitle: isPass ? `whole graph: ${own[0].length} nodes out, ${own[1].length} in` : `${root.op} ${root.name}`,
  };
});
const result = data.result.map(([at, origins, steps, complete], position) => {
  const node = nodes[at], from = origins.map(each => nodes[each]);
  const rules = [...new Set(steps.map(step => rewrites[step].rules[0]))];
  return {at: position, node, from, steps, complete, rules, nodes: [node, ...from], title: node.op, subtitle: node.name};
});
const tabs = new Map([
  ["rewrites", {items: rewrites, detail: rewriteDetail, noun: "rewrites"}],
  ["result", {items: result, detail: originDetail, noun: "nodes"}],
]);
let tab, query, found, chosen;
const words = () => query.toLowerCase().split(/\s+/).filter(Boolean);

function matches(item, word) {
  if (word.startsWith("rule:")) return item.rules.some(rule => rule.toLowerCase() === word.slice(5));
  if (word.startsWith("op:")) return item.nodes.some(node => node.op.toLowerCase() === word.slice(3));
  item.words ??= [...item.rules, ...item.nodes.map(n => `${n.op} ${n.name} ${n.labels}`)].join(" ").toLowerCase();
  return item.words.includes(word);
}

// Some consecutive boxes, with what they read as their context.
function excerpt(boxes, first) {
  const positions = new Map(), part = [];
  const add = (at, box) => positions.set(at, part.push(box) - 1).get(at);
  const source = at => positions.get(at) ?? add(at, {node: boxes[at].node, role: 0, operands: []});
  boxes.slice(first, first + MOST_BOXES).forEach((box, at) => {
    if (box.role) add(first + at, {...box, operands: box.operands.map(source)});
  });
  return part;
}

// A pass may change a whole network. It is drawn a part at a time, starting near what was searched for.
function pane(boxes, name, nothing) {
  const element = html("div", {class: `side ${name.toLowerCase()}`});
  const isHit = node => words().some(word => matches({rules: [], nodes: [node]}, word));
  const fill = wanted => {
    const first = Math.max(0, Math.min(wanted, boxes.length - MOST_BOXES)), part = excerpt(boxes, first);
    const move = (text, by) => html("button", {click: () => fill(first + by * MOST_BOXES / 2)}, text);
    const range = `${first + 1} to ${first + MOST_BOXES} of ${boxes.length} nodes`;
    element.replaceChildren(
      html("h3", {}, name),
      boxes.length > MOST_BOXES ? html("p", {class: "faint"}, move("‹ earlier", -1), ` ${range} `, move("later ›", 1)) : "",
      part.length ? draw(part, isHit, node => visit("rewrites", node.name)) : html("p", {class: "faint"}, nothing));
  };
  fill(boxes.findIndex(box => box.role && isHit(box.node)) - MOST_BOXES / 4);
  return element;
}

function rewriteDetail({rules: [rule], title, exact, body, sides}) {
  const remarks = [!exact && "changes rounding", body && `inside ${body}`].filter(Boolean);
  const panes = [pane(sides[0], "Before", "No node was removed."), pane(sides[1], "After", "No node was added.")];
  return [
    html("h2", {}, title, " ", html("span", {class: "faint"}, remarks.join(", "))),
    html("p", {}, summaries.get(rule) ?? ""),
    html("div", {class: "sides"}, panes),
    html("p", {class: "faint legend"}, "Filled nodes are removed or added, plain ones stay, and dashed ones are only read."),
  ];
}

function originDetail({node, from, steps, complete}) {
  const link = (text, click) => html("li", {}, html("button", {click}, text));
  const history = [
    html("h3", {}, "Original nodes"),
    html("ul", {}, from.map(each => link(`${each.op} ${each.name}`, () => visit("rewrites", each.name)))),
    html("h3", {}, "Rewrites"),
    html("ul", {}, steps.map(at => link(`${rewrites[at].title}: ${rewrites[at].subtitle}`, () => visit("rewrites", "", at)))),
    html("p", {class: "faint"}, complete ? "" : "There are more; fir optimize --origin lists them all."),
  ];
  return [
    html("h2", {}, `${node.op} ${node.name}`),
    html("p", {class: "faint"}, `${node.labels}: ${node.type}`),
    ...(steps.length ? history : [html("p", {}, "No rewrite touched this node.")]),
  ];
}

// Lists the page of rows that holds the chosen one.
function choose(position) {
  chosen = Math.max(0, Math.min(position, found.length - 1));
  const first = chosen - chosen % PAGE, item = found[chosen], list = byId("list");
  const turn = (text, to) => html("button", {class: "row faint", click: () => choose(to)}, text);
  const rows = found.slice(first, first + PAGE).map((each, at) =>
    html("button", {class: each === item ? "row chosen" : "row", click: () => choose(first + at)},
      html("span", {}, each.title), html("span", {class: "faint"}, each.subtitle)));
  const hadFocus = list.contains(document.activeElement);
  list.replaceChildren(
    ...(first ? [turn("Earlier…", first - 1)] : []), ...rows,
    ...(first + PAGE < found.length ? [turn("Later…", first + PAGE)] : []));
  byId("detail").replaceChildren(...(item ? tabs.get(tab).detail(item) : [html("p", {class: "faint"}, "Nothing to show.")]));
  if (item) reveal(rows[chosen - first], list, hadFocus);
  history.replaceState(null, "", "#" + new URLSearchParams({tab, q: query, at: item ? item.at + 1 : ""}));
}

function reveal(row, list, focus) {
  const inner = row.getBoundingClientRect(), outer = list.getBoundingClientRect();
  list.scrollTop += Math.min(0, inner.top - outer.top) + Math.max(0, inner.bottom - outer.bottom);
  if (focus) row.focus({preventScroll: true});
}

function show(name, text, at) {
  [tab, query] = [tabs.has(name) ? name : "rewrites", text];
  const {items, noun} = tabs.get(tab), wanted = words();
  found = items.filter(item => wanted.every(word => matches(item, word)));
  if (byId("search").value !== query) byId("search").value = query;
  byId("count").textContent = `${found.length.toLocaleString("en")} of ${items.length.toLocaleString("en")} ${noun}`;
  for (const button of document.querySelectorAll("[data-tab]")) button.classList.toggle("chosen", button.dataset.tab === tab);
  choose(found.findIndex(item => item.at === at));
}

// As `show`, and the browser's Back button returns.
function visit(name, text, at) {
  history.pushState(null, "");
  show(name, text, at);
}

function followAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  show(address.get("tab"), address.get("q") ?? "", address.get("at") - 1);
}

byId("search").addEventListener("input", event => show(tab, event.target.value));
byId("finder").addEventListener("keydown", event => {
  const move = {ArrowDown: 1, ArrowUp: -1}[event.key];
  if (move) { event.preventDefault(); choose(chosen + move); }
});
document.addEventListener("click", ({target: {dataset}}) => {
  if (dataset.tab) visit(dataset.tab, query);
  if (dataset.search) { visit(tab, dataset.search); byId("explorer").scrollIntoView(); }
});
addEventListener("popstate", followAddress);
followAddress();
