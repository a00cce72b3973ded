// Making elements. Each that came from the source can be followed, and lights up with its source lines.

const byId = (id) => document.getElementById(id);
const sourcesOf = new WeakMap();

function add(parent, tag, attributes = {}, text = "") {
  const inPicture = tag === "svg" || parent instanceof SVGElement;
  const element = inPicture ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

function trace(element, from) {
  sourcesOf.set(element, from);
  element.classList.add("traced");
}

const SIGNS = { added: "+", removed: "−", moved: "↕" };

function addLine(parent, { html, from, number, change, folds }) {
  const kind = folds ? "fold" : `line ${change ?? ""}`;
  const element = add(parent, "div", { class: kind, tabindex: -1, "data-margin": `${number ?? ""} ${SIGNS[change] ?? " "}` });
  element.innerHTML = html || "<br>"; // Escaped by pygments. Without the break, a copy would lose an empty line.
  if (folds) element.textContent = `▸ library and derived code (${folds})`;
  element.style.setProperty("--indent", `${element.textContent.search(/\S|$/)}ch`);
  trace(element, from);
  return element;
}

function markWords(line, other) {
  const words = new Set([...other.children].map((word) => word.textContent));
  for (const word of line.children) if (!words.has(word.textContent) && word.textContent.trim()) word.classList.add("differs");
}
