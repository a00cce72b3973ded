"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const last = data.stages.length - 1;
const state = { left: 0, right: 0, line: null };
const sourceLines = new Map(); // For each element that can light up, the source lines that it came from.

function add(parent, tag, attributes = {}, text = "") {
  const inPicture = tag === "svg" || parent instanceof SVGElement;
  const element = inPicture ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

function trace(element, from) {
  if (from.length === 0) return;
  sourceLines.set(element, from);
  element.classList.add("traced");
  element.onclick = () => getSelection().isCollapsed && follow(from.includes(state.line) ? null : from[0], element);
}

function addLine(parent, { html, from }, number, kind = "") {
  const element = add(parent, "div", { class: `line ${kind}`, "data-number": number });
  element.innerHTML = html; // Escaped by pygments.
  trace(element, from);
  return element;
}

// Lines are paired by Bram Cohen's patience method: those that each side has once anchor the rest.

const wholeLine = (line) => line.html;
const firstWords = (line) => line.html.replace(/<[^>]*>/g, "").replace(/^(let rec|and) /, "let ").trim().split(" ", 2).join(" ");

function longestRisingChain(pairs) {
  const tops = [];
  for (const pair of pairs) {
    let [low, high] = [0, tops.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (tops[middle].pair[1] < pair[1]) low = middle + 1;
      else high = middle;
    }
    tops[low] = { pair, before: tops[low - 1] };
  }
  const chain = [];
  for (let link = tops.at(-1); link; link = link.before) chain.push(link.pair);
  return chain.reverse();
}

function uniquePairs(old, next, key) {
  const once = (lines) => {
    const places = new Map();
    lines.forEach((line, at) => places.set(key(line), places.has(key(line)) ? -1 : at));
    return places;
  };
  const there = once(next);
  const pairs = [...once(old)].filter(([text]) => text).map(([text, at]) => [at, there.get(text) ?? -1]);
  return pairs.filter(([i, j]) => i >= 0 && j >= 0);
}

function align(old, next, rows) {
  const shorter = Math.min(old.length, next.length);
  let [head, tail] = [0, 0];
  while (head < shorter && old[head].html === next[head].html) rows.push([old[head], next[head++], true]);
  while (head + tail < shorter && old.at(-1 - tail).html === next.at(-1 - tail).html) tail++;
  const [a, b] = [old.slice(head, old.length - tail), next.slice(head, next.length - tail)];
  let chain = longestRisingChain(uniquePairs(a, b, wholeLine));
  if (chain.length === 0) chain = longestRisingChain(uniquePairs(a, b, firstWords));
  let [i, j] = [0, 0];
  for (const [x, y] of chain) {
    align(a.slice(i, x), b.slice(j, y), rows);
    rows.push([a[x], b[y], true]);
    [i, j] = [x + 1, y + 1];
  }
  if (chain.length > 0) align(a.slice(i), b.slice(j), rows);
  else for (let k = 0; k < Math.max(a.length, b.length); k++) rows.push([a[k], b[k], false]);
  for (let k = tail; k > 0; k--) rows.push([old.at(-k), next.at(-k), true]);
  return rows;
}

function markWords(line, other) {
  const words = new Set([...other.children].map((word) => word.textContent));
  for (const word of line.children) if (!words.has(word.textContent) && word.textContent.trim()) word.classList.add("differs");
}

function show(left, right) {
  Object.assign(state, { left, right });
  const folded = right > left && data.stages[left].folded;
  const sides = [folded || data.stages[left].lines, data.stages[right].lines];
  const [numbers, changed] = [[0, 0], [0, 0]];
  const kept = new Set(uniquePairs(...sides, wholeLine).map(([at]) => sides[0][at].html));
  byId("diff").replaceChildren();
  for (const element of sourceLines.keys()) if (!element.isConnected) sourceLines.delete(element);
  for (const [old, next, related] of align(...sides, [])) {
    const same = old?.html === next?.html;
    const row = add(byId("diff"), "div", { class: same ? "row" : "row changed" });
    const cells = [old, next].map((line, side) => {
      if (!line) return add(row, "div", { class: "absent" });
      const moved = !same && kept.has(line.html);
      if (!same && !moved) changed[side]++;
      return addLine(row, line, ++numbers[side], same ? "" : moved ? "moved" : ["removed", "added"][side]);
    });
    if (related && !same) cells.forEach((cell, side) => markWords(cell, cells[1 - side]));
  }
  [byId("left").value, byId("right").value, byId("folded").hidden] = [left, right, !folded];
  [byId("removed").textContent, byId("added").textContent] = [`−${changed[0]}`, `+${changed[1]}`];
  [...byId("stages").children].forEach((button, at) => {
    button.classList.toggle("shown", at === left || at === right);
    button.setAttribute("aria-current", at === right);
  });
  byId("notes").textContent = data.stages[right].notes.join("\n");
  byId("diff").scrollTop = 0;
  follow(state.line);
}

function showPass(stage) {
  show(Math.max(0, stage - 1), stage);
}

function follow(line, clicked) {
  state.line = line;
  for (const [element, from] of sourceLines) element.classList.toggle("lit", from.includes(line));
  data.stages.forEach((stage, at) => {
    const hits = stage.lines.filter(({ from }) => from.includes(line)).length;
    byId("stages").children[at].lastChild.textContent = hits ? `${hits} lit` : "";
  });
  byId("next-lit").disabled = !byId("diff").querySelector(".lit");
  for (const [pane, lit, block] of [["source", ".lit", "nearest"], ["diff", ".lit:last-child", "center"]]) {
    const target = byId(pane).querySelector(lit) ?? byId(pane).querySelector(".lit");
    if (!byId(pane).contains(clicked ?? null)) target?.scrollIntoView({ block });
  }
}

// The next run of such rows below the top of the pane goes to the top. From the end it starts again.
function jump(wanted) {
  const pane = byId("diff");
  const starts = [...pane.children].filter((row) => wanted(row) && !(row.previousSibling && wanted(row.previousSibling)));
  const atEnd = pane.scrollTop + pane.clientHeight >= pane.scrollHeight - 1;
  const below = starts.find((row) => row.getBoundingClientRect().top > pane.getBoundingClientRect().top + 1);
  ((!atEnd && below) || starts[0])?.scrollIntoView();
}

function draw({ stage, name, signature, lambdas, calls }) {
  const [box, gap, pitch] = [206, 68, 35];
  const height = pitch * Math.max(lambdas.length, calls.length);
  const figure = add(byId("pictures"), "figure");
  const caption = add(figure, "figcaption");
  add(caption, "b", {}, name);
  caption.append(` : ${signature} `);
  add(caption, "small", {}, `made by ${stage}`);
  const svg = add(figure, "svg", { width: 2 * box + gap, height, role: "group", "aria-label": `The closure type ${name}` });
  const [hubX, hubY] = [box + gap / 2, height / 2];
  const shortened = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
  [lambdas, calls].forEach((nodes, side) =>
    nodes.forEach(({ label, excerpt, line }, at) => {
      const [x, y] = [side * (box + gap), hubY + pitch * (at - (nodes.length - 1) / 2)];
      const [edge, bend] = side ? [x, hubX + gap / 4] : [box, hubX - gap / 4];
      const arrow = side ? `m-5 -3 l5 3 l-5 3` : "";
      add(svg, "path", { d: `M${hubX} ${hubY} C${bend} ${hubY} ${bend} ${y} ${edge} ${y} ${arrow}` });
      const node = add(svg, "g", { class: side ? "call" : "lambda", transform: `translate(${x} ${y})` });
      add(node, "title", {}, `${label}\n${excerpt}`);
      add(node, "rect", { x: 0.5, y: -15.5, width: box - 1, height: 31, rx: 4 });
      add(node, "text", { x: 6, y: -2 }, shortened(label, 29));
      add(node, "text", { x: 6, y: 10, class: "excerpt" }, shortened(excerpt || "made by a pass", 32));
      trace(node, line === null ? [] : [line]);
    }),
  );
  add(svg, "circle", { cx: hubX, cy: hubY, r: 4 });
}

document.title = `${data.title} · ${document.title}`;
byId("title").textContent = data.title;

const largest = Math.max(1, ...data.stages.map((stage) => stage.lines.length));
data.stages.forEach(({ name, lines }, at) => {
  const button = add(byId("stages"), "button");
  add(button, "span", { class: "name" }, name);
  add(button, "span", { class: "bar", style: `width: ${(100 * lines.length) / largest}%` });
  add(button, "span", { class: "size" }, lines.length);
  add(button, "span", { class: "hits" });
  button.onclick = () => showPass(at);
  for (const side of ["left", "right"]) add(byId(side), "option", { value: at }, name);
});

let count = 0;
for (const { name, lines } of data.sources) {
  if (data.sources.length > 1) add(byId("source"), "div", { class: "file" }, name);
  lines.forEach((html, at) => addLine(byId("source"), { html, from: [count++] }, at + 1));
}

// A set of several lambdas has more to tell than a set of one.
data.closures.sort((one, other) => (other.lambdas.length > 1) - (one.lambdas.length > 1)).forEach(draw);
byId("closures").hidden = data.closures.length === 0;

byId("left").onchange = byId("right").onchange = () => show(+byId("left").value, +byId("right").value);
byId("next-change").onclick = () => jump((row) => row.classList.contains("changed"));
byId("next-lit").onclick = () => jump((row) => row.querySelector(".lit"));
document.onkeydown = (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (step && !event.altKey && !event.metaKey && event.target.tagName !== "SELECT") {
    showPass(Math.min(last, Math.max(0, state.right + step)));
  }
};

const defun = data.stages.findIndex((stage) => stage.name === "defun");
showPass(defun < 0 ? last : defun);
