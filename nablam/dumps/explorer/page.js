// The page. What it shows is a `view`, which is kept in the address, so that reloading, sharing and going back work.

const data = JSON.parse(byId("data").textContent);
for (const { lines, folded } of data.stages) for (const line of [...lines, ...(folded ?? [])]) line.html = data.texts[line.html];
const names = data.stages.map(({ name }) => name);
const panes = [byId("old"), byId("new")];
const places = data.sources.flatMap(({ name, lines }) => lines.map((_, at) => (data.sources.length > 1 ? `${name}:` : "") + (at + 1)));
const MOST_GRID_ROWS = 9000; // Firefox lays out no more than 10,000.
let view = null;

const isStep = (name) => name.includes("/");

// A step stands beside what comes before it, and a pass beside what it started from.
function passAt(stage) {
  const left = names.findLastIndex((name, at) => at < stage && (isStep(names[stage]) || !isStep(name)));
  return { left: Math.max(0, left), right: stage };
}

function viewInAddress() {
  const words = new URLSearchParams(location.hash.slice(1));
  const stage = (name, otherwise) => (names.includes(name) ? names.indexOf(name) : otherwise);
  const right = stage(words.get("right"), stage("defun", names.length - 1));
  const lines = (words.get("lines") ?? "").split("-").map((line) => line - 1).filter((line) => line in places);
  return { left: stage(words.get("left"), passAt(right).left), right, lines, library: words.has("library"), pictures: words.has("pictures") };
}

function go(change, clicked) {
  const next = { ...view, ...change };
  const words = new URLSearchParams({ left: names[next.left], right: names[next.right] });
  if (next.lines.length > 0) words.set("lines", next.lines.map((line) => line + 1).join("-"));
  for (const flag of ["library", "pictures"]) if (next[flag]) words.set(flag, "shown");
  if (location.hash !== `#${words}`) history.pushState(null, "", `#${words}`);
  show(next, clicked);
}

function show(next, clicked) {
  const redraw = ["left", "right", "library", "pictures"].some((key) => next[key] !== view?.[key]);
  view = next;
  if (redraw) {
    showStages();
    showPanes();
    showPictures();
  }
  light(clicked);
}

function showStages() {
  const { about, notes } = data.stages[view.right];
  [byId("left").value, byId("right").value, byId("library").checked] = [view.left, view.right, view.library];
  byId("about").textContent = about && `${names[view.right]}: ${about}`;
  byId("notes").textContent = notes.join("\n");
  [...byId("stages").children].forEach((button, at) => {
    button.classList.toggle("shown", at === view.left || at === view.right);
    button.setAttribute("aria-current", at === view.right);
  });
  const current = byId("stages").children[view.right];
  if (byId("stages").contains(document.activeElement)) current.focus();
  current.scrollIntoView({ block: "nearest" });
}

// The lines with their numbers. Unless it is asked for, each run of library code is one line.
function listed(lines) {
  const shown = [];
  lines.forEach((line, at) => {
    const fold = shown.at(-1)?.folds ? shown.at(-1) : null;
    const hidden = !view.library && (line.library || (fold && !line.html && lines[at + 1]?.library));
    if (!hidden) shown.push({ ...line, number: at + 1 });
    else if (fold) Object.assign(fold, { folds: fold.folds + 1, from: [...new Set([...fold.from, ...line.from])] });
    else shown.push({ html: "library", folds: 1, from: line.from });
  });
  return shown;
}

function showPanes() {
  const [left, right] = [data.stages[view.left], data.stages[view.right]];
  const folded = view.right > view.left && left.folded;
  const comparable = left.language === right.language;
  const rows = (comparable ? compared : sideBySide)(listed(folded || left.lines), listed(right.lines));
  const focused = panes.find((pane) => pane.contains(document.activeElement));
  for (const pane of panes) pane.replaceChildren();
  for (const { cells, edited } of rows) {
    const elements = cells.map((cell, side) => (cell ? addLine(panes[side], cell) : add(panes[side], "div", { class: "absent" })));
    if (edited) elements.forEach((element, side) => markWords(element, elements[1 - side]));
  }
  byId("diff").style.setProperty("--rows", Math.max(1, rows.length));
  byId("diff").classList.toggle("long", comparable && rows.length > MOST_GRID_ROWS);
  byId("diff").classList.toggle("apart", !comparable);
  byId("diff").scrollTop = 0;
  byId("folded").hidden = !folded;
  for (const change of ["removed", "added"]) {
    byId(change).textContent = comparable ? SIGNS[change] + byId("diff").querySelectorAll(`.${change}`).length : "";
  }
  byId("next-change").disabled = !byId("diff").querySelector(".added, .removed, .moved");
  focused?.focus({ preventScroll: true });
}

function showPictures() {
  const { closures } = data.stages[view.right];
  const shown = view.pictures && closures.length > 0;
  byId("pictures").replaceChildren();
  if (shown) closures.forEach((type) => drawClosureType(byId("pictures"), type));
  [byId("diff").hidden, byId("pictures").hidden] = [shown, !shown];
  Object.assign(byId("closures"), { textContent: `Closure types (${closures.length})`, disabled: closures.length === 0 });
  byId("closures").setAttribute("aria-pressed", shown);
}

function light(clicked) {
  const isLit = (from) => from.some((line) => view.lines.includes(line));
  for (const element of document.querySelectorAll(".traced")) element.classList.toggle("lit", isLit(sourcesOf.get(element)));
  const hits = data.stages.map(({ lines }) => lines.filter(({ from }) => isLit(from)).length);
  hits.forEach((count, at) => (byId("stages").children[at].lastChild.textContent = count ? `${count} lit` : ""));
  const where = `source line${view.lines.length > 1 ? "s" : ""} ${view.lines.map((line) => places[line]).join(", ")}`;
  const sourceless = clicked && sourcesOf.get(clicked).length === 0 ? "That line has no source." : "";
  byId("status").textContent = view.lines.length > 0 ? `From ${where}: ${hits[view.right] || "nothing"} in ${names[view.right]}` : sourceless;
  byId("next-lit").disabled = !byId("diff").querySelector(".lit");
  const scrolling = byId("diff").matches(".apart") ? ["old", "new"] : ["diff"];
  for (const [pane, block] of [["source", "nearest"], ...scrolling.map((pane) => [pane, "center"])]) {
    const target = byId(pane).querySelector("#new .line.lit") ?? byId(pane).querySelector(".lit");
    if (!byId(pane).contains(clicked ?? null) && !(clicked && narrow.matches)) scrollPaneTo(target, block);
  }
}

// Moves the pane and not the page, which scrolls as a whole in a narrow window.
function scrollPaneTo(element, block) {
  const top = scrollY;
  element?.scrollIntoView({ block });
  scrollTo(0, top);
}

function follow(element) {
  if (element.matches(".fold")) return go({ library: true });
  const from = sourcesOf.get(element);
  go({ lines: String(from) === String(view.lines) ? [] : from }, element);
}

// Goes to the next run of rows that have such a line, after the one that it went to last. From the end it starts again.
let jumped = null;
function jump(selector) {
  const [old, next] = panes.map((pane) => [...pane.children]);
  const found = next.map((line, at) => [line, old[at]].find((cell) => cell.matches(selector)));
  const after = Math.max(old.indexOf(jumped), next.indexOf(jumped));
  const starts = found.map((cell, at) => (found[at - 1] ? undefined : cell));
  jumped = starts.find((cell, at) => cell && at > after) ?? starts.find(Boolean);
  jumped?.scrollIntoView({ block: "center" });
  byId("diff").querySelector(".reached")?.classList.remove("reached");
  jumped?.classList.add("reached");
}

// In a pane the up and down keys go from line to line. They start at the first line that is lit, or else in sight.
function moveCursor(pane, step) {
  const lines = [...pane.querySelectorAll(".traced")];
  const at = lines.indexOf(document.activeElement);
  const top = Math.max(pane.getBoundingClientRect().top, pane.parentElement.getBoundingClientRect().top);
  const first = pane.querySelector(".reached, .lit") ?? lines.find((line) => line.getBoundingClientRect().top >= top);
  (at < 0 ? first : lines[at + step])?.focus();
}

function onKey(event) {
  const { key, target } = event;
  if (event.altKey || event.ctrlKey || event.metaKey || event.shiftKey || target.tagName === "SELECT") return;
  const [across, down] = [{ ArrowLeft: -1, ArrowRight: 1 }[key], { ArrowUp: -1, ArrowDown: 1 }[key]];
  if (across && view.right + across in names) go(passAt(view.right + across));
  else if (down && target.closest(".code")) moveCursor(target.closest(".code"), down);
  else if ((key === "Enter" || key === " ") && sourcesOf.has(target)) follow(target);
  else if (key === "Escape") go({ lines: [] });
  else return;
  event.preventDefault();
}

const narrow = matchMedia("(max-width: 760px)");
document.title = `${data.title} · ${document.title}`;
byId("title").textContent = data.title;

const largest = Math.max(1, ...data.stages.map((stage) => stage.lines.length));
data.stages.forEach(({ name, about, lines }, at) => {
  const button = add(byId("stages"), "button", { title: about, class: isStep(name) ? "step" : "" });
  add(button, "span", { class: "name" }, name);
  add(button, "span", { class: "bar", style: `width: ${(100 * lines.length) / largest}%` });
  add(button, "span", { class: "size" }, lines.length);
  add(button, "span", { class: "hits" });
  button.onclick = () => go(passAt(at));
  for (const side of ["left", "right"]) add(byId(side), "option", { value: at }, name);
});

let count = 0;
for (const { name, lines } of data.sources) {
  if (data.sources.length > 1) add(byId("source"), "div", { class: "file" }, name);
  lines.forEach((html, at) => addLine(byId("source"), { html, from: [count++], number: at + 1 }));
}

byId("left").onchange = byId("right").onchange = () => go({ left: +byId("left").value, right: +byId("right").value });
byId("library").onchange = () => go({ library: byId("library").checked });
byId("closures").onclick = () => go({ pictures: !view.pictures });
byId("next-change").onclick = () => jump(".added, .removed, .moved");
byId("next-lit").onclick = () => jump(".lit");
document.onkeydown = onKey;
document.onclick = ({ target }) => target.closest(".traced") && getSelection().isCollapsed && follow(target.closest(".traced"));
// A selection stays in the pane where it starts.
document.onpointerdown = ({ target }) => panes.forEach((pane, side) => pane.classList.toggle("aside", panes[1 - side].contains(target)));
onpopstate = () => show(viewInAddress());
show(viewInAddress());
