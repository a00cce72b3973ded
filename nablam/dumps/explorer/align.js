// Pairs the lines of two stages by Bram Cohen's patience method: those that each side has once anchor the rest.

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

// Rows of two cells. A cell is a line with what became of it, or null where the other side has a line alone.
function compared(old, next) {
  const kept = new Set(uniquePairs(old, next, wholeLine).map(([at]) => old[at].html));
  return align(old, next, []).map(([left, right, related]) => {
    const same = left?.html === right?.html;
    const change = (line, side) => (same || line.folds ? "" : kept.has(line.html) ? "moved" : ["removed", "added"][side]);
    const cells = [left, right].map((line, side) => (line ? { ...line, change: change(line, side) } : null));
    return { cells, edited: related && !same };
  });
}

function sideBySide(old, next) {
  const rows = Math.max(old.length, next.length);
  return Array.from({ length: rows }, (_, at) => ({ cells: [old[at] ?? null, next[at] ?? null], edited: false }));
}
