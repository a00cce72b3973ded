// The picture of a closure type: its lambdas on the left flow to its calls on the right.

function drawClosureType(parent, { name, signature, lambdas, calls }) {
  const [gap, pitch, letter] = [68, 35, 6.7];
  const shortened = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
  const letters = Math.max(30, ...[...lambdas, ...calls].map(({ label }) => label.split(" of ")[0].length));
  const box = letters * letter + 12;
  const height = pitch * Math.max(lambdas.length, calls.length);
  const figure = add(parent, "figure");
  const caption = add(figure, "figcaption");
  add(caption, "b", {}, name);
  caption.append(signature && ` : ${signature}`);
  const svg = add(figure, "svg", { width: 2 * box + gap, height, role: "group", "aria-label": `The closure type ${name}` });
  const [hubX, hubY] = [box + gap / 2, height / 2];
  [lambdas, calls].forEach((nodes, side) =>
    nodes.forEach(({ label, excerpt, from }, at) => {
      const [x, y] = [side * (box + gap), hubY + pitch * (at - (nodes.length - 1) / 2)];
      const [edge, bend] = side ? [x, hubX + gap / 4] : [box, hubX - gap / 4];
      const arrow = side ? `m-5 -3 l5 3 l-5 3` : "";
      add(svg, "path", { d: `M${hubX} ${hubY} C${bend} ${hubY} ${bend} ${y} ${edge} ${y} ${arrow}` });
      const node = add(svg, "g", { class: side ? "call" : "lambda", tabindex: 0, transform: `translate(${x} ${y})` });
      add(node, "title", {}, `${label}\n${excerpt}`);
      add(node, "rect", { x: 0.5, y: -15.5, width: box - 1, height: 31, rx: 4 });
      add(node, "text", { x: 6, y: -2 }, shortened(label, letters));
      add(node, "text", { x: 6, y: 10, class: "excerpt" }, shortened(excerpt || "made by a pass", letters + 2));
      trace(node, from);
    }),
  );
  add(svg, "circle", { cx: hubX, cy: hubY, r: 4 });
}
