// The control-flow graph of IR text. Blocks stand in rows, each below all that reach it except by a back edge.
// An edge to the next row is a curve. Any other runs in a lane at the side: back edges left, the rest right.

const BOX = { line: 15, character: 6.65, columns: 80, gap: 30, between: 16, lane: 9 };

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/** For each function, its heading and its blocks. */
function functionsOf(lines) {
  const functions = [{ heading: "", blocks: [] }];
  lines.forEach((line, row) => {
    const { blocks } = functions.at(-1);
    const branch = /^ {2}br (\d+)/.exec(line);
    if (line.startsWith("def ")) functions.push({ heading: line, blocks: [] });
    else if (/^\d+:/.test(line)) blocks.push({ rows: [row], targets: [], rank: 0 });
    else if (line.startsWith("  ")) blocks.at(-1).rows.push(row);
    if (branch) blocks.at(-1).targets.push({ to: branch[1] - 1, unless: line.includes(" unless ") });
  });
  return functions.filter(({ blocks }) => blocks.length);
}

/** Blocks come in the order of the source, so an edge that does not lead further on is a back edge. */
function ranksOf(blocks) {
  const ranks = [];
  blocks.forEach((block, k) => {
    (ranks[block.rank] ??= []).push(block);
    const closesLoop = block.targets.some(({ to }) => to <= k);
    const below = [...block.targets.map(({ to }) => to), ...(closesLoop ? [k + 1] : [])];
    for (const to of below) if (to > k && blocks[to]) blocks[to].rank = Math.max(blocks[to].rank, block.rank + 1);
  });
  return ranks;
}

/** Give each edge the innermost lane that is free over its rows, shortest first. */
function assignLanes(edges) {
  const lanes = [];
  const span = ({ from, to }) => [Math.min(from.rank, to.rank), Math.max(from.rank, to.rank)];
  for (const edge of edges.sort((a, b) => span(a)[1] - span(a)[0] - (span(b)[1] - span(b)[0]))) {
    const [first, last] = span(edge);
    const free = lanes.findIndex((lane) => !lane.slice(first, last + 1).includes(true));
    edge.lane = free < 0 ? lanes.push([]) - 1 : free;
    for (let rank = first; rank <= last; rank++) lanes[edge.lane][rank] = true;
  }
  return lanes.length;
}

/** The break that ends the last piece is not drawn. It keeps Find from matching across two lines. */
const wrapped = (line) => `${line}\n`.match(new RegExp(`[^\\n]{1,${BOX.columns}}\\n?`, "gu"));

function drawFunction({ heading, blocks }, lines) {
  const ranks = ranksOf(blocks);
  const edges = blocks.flatMap((from) => from.targets.map(({ to, unless }) => ({ from, to: blocks[to], unless })));
  const left = assignLanes(edges.filter(({ from, to }) => to.rank <= from.rank)) * BOX.lane + 24;
  const right = assignLanes(edges.filter(({ from, to }) => to.rank > from.rank + 1)) * BOX.lane + 24;
  for (const block of blocks) {
    block.texts = block.rows.flatMap((row) => wrapped(lines[row].trim()));
    block.width = Math.max(120, block.texts.reduce((most, text) => Math.max(most, text.length), 0) * BOX.character + 16);
    block.height = block.texts.length * BOX.line + 10;
  }
  const widthOf = (rank) => rank.reduce((sum, block) => sum + block.width + BOX.between, -BOX.between);
  const width = Math.max(heading.length * BOX.character, ...ranks.map(widthOf));
  let y = heading ? 50 : 20;
  for (const rank of ranks) {
    let x = left;
    for (const block of rank) {
      Object.assign(block, { x, y });
      x += block.width + BOX.between;
    }
    y += Math.max(...rank.map((block) => block.height)) + BOX.gap;
    for (const block of rank) block.below = y - BOX.gap;
  }
  const arrow = { id: "arrow", viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 6, markerHeight: 6, orient: "auto" };
  const svg = shape("svg", { viewBox: `0 0 ${left + width + right} ${y}` }, shape("marker", arrow, shape("path", { d: "M0 0L8 4L0 8z" })));
  svg.style.width = `calc(${left + width + right}px * var(--zoom))`;
  svg.append(shape("text", { x: left, y: 30, class: "head" }, heading));
  for (const { from, to, unless, lane } of edges) {
    const back = to.rank <= from.rank;
    const shift = 60 + (lane === undefined ? 0 : back ? -40 : 40);
    const [x0, x1, middle] = [from.x + shift, to.x + shift, from.below + BOX.gap / 2];
    const side = back ? left - 12 - lane * BOX.lane : left + width + 12 + lane * BOX.lane;
    const route =
      lane === undefined
        ? `V${from.below}C${x0} ${middle} ${x1} ${middle - 6} ${x1} ${to.y}`
        : `V${from.below + 8}H${side}V${to.y - 14}H${x1}V${to.y}`;
    const kind = `edge${back ? " back" : ""}${unless ? " unless" : ""}`;
    svg.append(shape("path", { class: kind, d: `M${x0} ${from.y + from.height}${route}` }));
  }
  for (const block of blocks) {
    const texts = block.texts.map((text, k) => shape("text", { x: 8, y: (k + 1) * BOX.line, class: k ? "" : "head" }, text));
    const box = shape("rect", { width: block.width, height: block.height, rx: 5 });
    block.node = shape("g", { transform: `translate(${block.x} ${block.y})` }, box, ...texts);
    svg.append(block.node);
  }
  return svg;
}

/** Fill `canvas`, and give the blocks, each with its `rows` of the text and its `node`. */
function drawGraph(canvas, lines) {
  const functions = functionsOf(lines);
  canvas.replaceChildren(...functions.map((f) => drawFunction(f, lines)));
  return functions.flatMap(({ blocks }) => blocks);
}
