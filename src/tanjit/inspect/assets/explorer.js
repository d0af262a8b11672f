// Ties the page together. A source line is known by its row. Each line of a text has a group of origins,
// and an origin is a chain of source rows, outermost call first, in the forward or the reverse part.

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const origins = data.origins.map(([reverse, ...chain]) => ({ reverse: Boolean(reverse), chain }));
const groups = data.groups.map((members) => members.map((k) => origins[k]));
const isGradient = origins.some((origin) => origin.reverse);
const lowered = data.texts[data.stages[0].text];
const SHOWN_AT_FIRST = 6;
const NO_ORIGIN = "No source line leads to this. Such code tests arguments, builds results, manages memory or is shared.";

/** The origins that are lit, the source rows that are lit or that call those, and whether each group is lit. */
let picked = { origins: new Set(), rows: [], callers: new Set(), groups: [], loweredGroups: [] };

const membersOf = (text, row) => groups[text.groups[row]];
const isLit = (text, row) => (text === lowered ? picked.loweredGroups : picked.groups)[text.groups[row]];
const rowsWhere = (items, test) => items.flatMap((item, row) => (test(item, row) ? [row] : []));

function classesOf(text, row) {
  const members = text === lowered || !isGradient ? [] : membersOf(text, row);
  const lit = members.filter((origin) => picked.origins.has(origin));
  const parts = (lit.length ? lit : members).map(({ reverse }) => (reverse ? "reverse" : "forward"));
  return [...new Set(parts), ...(isLit(text, row) ? ["lit"] : [])].join(" ");
}

// The address keeps what is shown and picked, so that a reload or a link comes back to it.

const saved = new URLSearchParams(location.hash.slice(1));
const state = new URLSearchParams();
function keep(name, value) {
  state.set(name, value);
  try {
    history.replaceState(null, "", `#${state}`);
  } catch {
    // A notebook's frame has no address.
  }
}

// Picking

/** A source row lights all that comes from it, and from what it calls. */
function pickSource(row, from) {
  const lit = origins.filter(({ chain }) => chain.includes(row));
  select(from, lit, data.source[row]?.[0] ? [row] : [], []);
}

/** Lines of a text light what has the same origin. Lowered IR knows no caller and no direction: it fits any. */
function pickLines(from, text, lines) {
  const members = [...new Set(lines.flatMap((line) => membersOf(text, line)))];
  const rows = [...new Set(members.map(({ chain }) => chain.at(-1)))].sort((a, b) => a - b);
  const lit = text === lowered ? origins.filter(({ chain }) => rows.some((row) => chain.includes(row))) : members;
  select(from, lit, rows, members.flatMap(({ chain }) => chain.slice(0, -1)));
  if (!members.length) $("status").textContent = NO_ORIGIN;
}

function select(from, lit, rows, callers) {
  const chosen = new Set(lit);
  const inLowered = new Set([...rows, ...lit.map(({ chain }) => chain.at(-1))]);
  picked = {
    origins: chosen,
    rows,
    callers: new Set(callers),
    groups: groups.map((members) => members.some((origin) => chosen.has(origin))),
    loweredGroups: groups.map((members) => members.some(({ chain }) => inLowered.has(chain[0]))),
  };
  for (const widget of Widget.all) {
    if (widget !== from && widget !== passes) widget.cursor = -1;
    widget.light(widget.litRows(), widget !== from && widget !== passes);
  }
  keep("pick", from ? `${Widget.all.indexOf(from)}.${from.cursor}` : "");
  keep("line", rows[0] ?? "");
  $("status").textContent = rows.length ? described(rows) : "Pick a line in any pane.";
}

function described(rows) {
  const numbers = (some) => [...some].map((row) => data.source[row][0]).join(", ");
  const called = picked.callers.size ? `, called from ${numbers(picked.callers)}` : "";
  const time = rows.length === 1 && data.times[rows[0]]?.[1];
  const counts = panes.map((pane) => `${pane.lit.length} in ${pane.stage.name}`).join(", ");
  const code = picked.origins.size ? counts : "no code comes from it";
  return `Line ${numbers(rows)}${called}${time ? ` (${time})` : ""}: ${code}`;
}

// The source, the explanation and the stages

const costlyRows = new Set(data.findings.filter(([, costly]) => costly).map(([row]) => row));
const percent = (row) => (data.times[row]?.[0] >= 0.005 ? `${Math.round(100 * data.times[row][0])}% ` : "");
const digits = data.source.reduce((most, [number]) => Math.max(most, String(number ?? "").length), 0);
const source = new Listing("source", {
  number: (row) => percent(row) + String(data.source[row][0] ?? "").padStart(percent(row) ? digits : 0),
  pick: (row) => pickSource(row, source),
  classes(row) {
    if (data.source[row][0] === null) return "heading";
    const flags = { lit: picked.rows.includes(row), caller: picked.callers.has(row), costly: costlyRows.has(row) };
    return Object.keys(flags).filter((name) => flags[name]).join(" ");
  },
  decorate(node, row) {
    if (!data.times[row]) return;
    node.classList.add("timed");
    node.style.setProperty("--share", `${100 * data.times[row][0]}%`);
    node.title = data.times[row][1];
  },
}).show(data.source.map(([, text]) => text), "py");
source.litRows = () => picked.rows;
$("left").prepend(source.root);

const explained = [
  ...data.notes.map((note) => [null, element("p", note.startsWith("With these arguments") ? "raises" : "", note)]),
  ...data.findings.map(([row, costly, text]) => {
    const number = element("b", "", `${row === null ? "" : data.source[row][0]} ${costly ? "!" : " "}`);
    const node = button(number, null, element("span", "", text));
    node.classList.toggle("costly", costly);
    node.classList.toggle("reverse", text.startsWith("in reverse:"));
    return [row, node];
  }),
];
const findings = new Choices($("findings"), (k) => pickSource(explained[k][0], findings));
findings.show(explained.map(([, node]) => node)).litRows = () => rowsWhere(explained, ([row]) => picked.rows.includes(row));
$("findings").append(element("h2", "", "explain"), ...findings.nodes);

const panes = data.stages.map((stage) => {
  const text = data.texts[stage.text];
  const pane = new Listing(stage.name, {
    pick: (row) => pickLines(pane, text, [row]),
    classes: (row) => classesOf(text, row),
  }).show(text.lines, stage.name.split(".").at(-1));
  const chip = button(stage.name, () => showPanes(panes.map((other) => other.root.hidden === (other === pane))));
  $("stage-chips").append(chip);
  $("panes").append(pane.root);
  return Object.assign(pane, { stage, chip, litRows: () => rowsWhere(text.lines, (_, row) => isLit(text, row)) });
});

function showPanes(shown) {
  for (const [k, pane] of panes.entries()) {
    pane.root.hidden = !shown[k];
    pane.chip.ariaPressed = String(Boolean(shown[k]));
  }
  keep("panes", shown.map(Number).join(""));
  finder.refresh();
}

// The passes

/** Each row of the pane beside the passes: its sign, and the text and the line that it shows, if any. */
let changed = [];
const SIDES = ["diff", "before", "after"];
const changes = new Listing("diff", {
  number: (row) => (changed[row].text ? changed[row].line + 1 : ""),
  pick: (row) => pickLines(changes, changed[row].text, changed[row].text ? [changed[row].line] : []),
  classes(row) {
    const { sign, text, line } = changed[row];
    return text ? `${{ "+": "added", "-": "removed" }[sign] ?? ""} ${classesOf(text, line)}` : "heading";
  },
}).show([]);
changes.litRows = () => rowsWhere(changed, ({ text, line }) => text && isLit(text, line));
$("change").append(changes.root);

const diffOf = ({ before, after, diff = [] }) =>
  diff.map(([sign, line]) => (sign === "@" ? { said: "\u22ef" } : { sign, line, text: data.texts[sign === "-" ? before : after] }));

function rowsOf(pass, side) {
  if (side !== "after" && !pass.diff) return [{ said: "This step writes another language: see it under After." }];
  if (side === "diff") return pass.diff.length ? diffOf(pass) : [{ said: "This pass changed nothing." }];
  const [text, sign] = [data.texts[pass[side]], side === "before" ? "-" : "+"];
  const marked = new Set((pass.diff ?? []).filter(([other]) => other === sign).map(([, line]) => line));
  return text.lines.map((_, line) => ({ sign: marked.has(line) ? sign : " ", text, line }));
}

function showPass(side = state.get("side")) {
  const pass = data.passes[passes.cursor];
  pressOnly(sideChips, sideChips[SIDES.indexOf(side)]);
  keep("side", side);
  if (!pass) return;
  keep("pass", passes.cursor);
  changed = rowsOf(pass, side);
  changes.show(changed.map(({ said, sign, text, line }) => said ?? sign + text.lines[line]), pass.kind);
  changes.name.textContent = side === "diff" ? pass.name : `${side} ${pass.name}`;
  changes.light(changes.litRows());
  finder.refresh();
}

const sideChips = SIDES.map((side) => button(side[0].toUpperCase() + side.slice(1), () => showPass(side)));
$("side-chips").append(...sideChips);

const longestPass = Math.max(...data.passes.map(({ seconds }) => seconds ?? 0));
const passes = new Choices($("pass-list"), () => showPass(), true).show(
  data.passes.map(({ name, seconds, diff, after }) => {
    const count = (sign) => diff.filter(([other]) => other === sign).length;
    const effect = !diff ? `${data.texts[after].lines.length} lines` : diff.length ? `+${count("+")} \u2212${count("-")}` : "";
    const time = seconds === null ? "" : `${(1000 * seconds).toFixed(1)} ms`;
    const made = button(element("span", "", name), null, element("small", "", effect), element("span", "", time));
    made.classList.toggle("idle", diff?.length === 0);
    made.style.setProperty("--share", `${(100 * seconds) / longestPass}%`);
    return made;
  }),
);
const edits = data.passes.map((pass) => diffOf(pass).filter(({ sign }) => sign === "+" || sign === "-"));
passes.litRows = () => rowsWhere(edits, (rows) => rows.some(({ text, line }) => isLit(text, line)));
$("pass-list").append(...passes.nodes);

// The graph, which is drawn when it is first looked at

const graph = new Choices($("canvas"), (k) => pickLines(graph, graph.text, graph.blocks[k].rows));
Object.assign(graph, { blocks: [], zoom: 1, page: 3 });
graph.litRows = () => rowsWhere(graph.blocks, ({ rows }) => rows.some((row) => isLit(graph.text, row)));
const drawable = data.stages.filter(({ name }) => name.endsWith(".ir"));
const graphChips = drawable.map(({ name }, k) => button(name, () => showGraph(k)));

function showGraph(k) {
  pressOnly(graphChips, graphChips[k]);
  keep("graph", k);
  graph.text = data.texts[drawable[k].text];
  graph.blocks = drawGraph($("canvas"), graph.text.lines);
  for (const { node, rows } of graph.blocks) {
    const members = rows.flatMap((row) => membersOf(graph.text, row));
    node.setAttribute("class", members.length && members.every(({ reverse }) => reverse) ? "block reverse" : "block");
  }
  graph.show(graph.blocks.map(({ node }) => node)).light(graph.litRows());
  finder.refresh();
}

/** The middle of the view stays where it is. */
function zoomTo(zoom) {
  const canvas = $("canvas");
  const middle = [canvas.scrollLeft + canvas.clientWidth / 2, canvas.scrollTop + canvas.clientHeight / 2];
  const [x, y] = [middle[0] / canvas.scrollWidth, middle[1] / canvas.scrollHeight];
  canvas.style.setProperty("--zoom", (graph.zoom = Math.min(Math.max(zoom, 0.02), 4)));
  canvas.scrollTo(x * canvas.scrollWidth - canvas.clientWidth / 2, y * canvas.scrollHeight - canvas.clientHeight / 2);
}
const widest = () => Math.max(...[...$("canvas").children].map((svg) => svg.viewBox.baseVal.width));
const ZOOMS = {
  "-": ["Zoom out", () => zoomTo(graph.zoom / 1.25)],
  "+": ["Zoom in", () => zoomTo(graph.zoom * 1.25)],
  0: ["Fit", () => zoomTo(Math.min(($("canvas").clientWidth - 16) / widest(), 1))],
};
$("graph-chips").append(...graphChips, ...["-", "+", "0"].map((key) => button(...ZOOMS[key])));
$("canvas").addEventListener("wheel", (event) => {
  if (!event.ctrlKey && !event.metaKey) return; // a pinch comes as one of these too
  zoomTo(graph.zoom * Math.exp(-event.deltaY / 300));
  event.preventDefault();
});

// Views, theme and keys

const VIEWS = ["stages", "passes", "graph"];
function showView(chosen) {
  for (const view of VIEWS) {
    $(view).hidden = view !== chosen;
    $(`tab-${view}`).ariaSelected = String(view === chosen);
  }
  keep("view", chosen);
  Widget.lastUsed = { passes, graph }[chosen] ?? source;
  if (chosen === "graph" && !graph.text) showGraph(savedIndex("graph", drawable) ?? drawable.length - 1);
  graph.reveal(graph.lit[0]);
  finder.refresh();
}
for (const view of VIEWS) $(`tab-${view}`).addEventListener("click", () => showView(view));

/** Where the keys and Find go. */
const inUse = () => (Widget.lastUsed.isShown ? Widget.lastUsed : source);

$("theme").addEventListener("click", () => {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = dark ? "light" : "dark";
});

$("find").addEventListener("input", () => finder.search($("find").value));
$("find").addEventListener("keydown", (event) => {
  if (event.key === "Enter") finder.step(!event.shiftKey, inUse());
  if (event.key === "Escape") inUse().scroller.focus();
  event.stopPropagation();
});

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (target.matches("button:not([role=option])") && (key === "Enter" || key === " ")) return;
  if (VIEWS[key - 1]) {
    showView(VIEWS[key - 1]);
    inUse().scroller.focus();
  } else if (key === "t") $("theme").click();
  else if (key === "/") $("find").select();
  else if (key === "Escape") select(null, [], [], []);
  else if (graph.isShown && (key in ZOOMS || key === "=")) (ZOOMS[key] ?? ZOOMS["+"])[1]();
  else if (inUse().key(key)) inUse().scroller.focus({ preventScroll: true });
  else return;
  event.preventDefault();
});

/** The address may be that of a page which has since been written again. */
function savedIndex(name, items) {
  return /^\d+$/.test(saved.get(name)) && saved.get(name) < items.length ? Number(saved.get(name)) : null;
}

function restorePick() {
  const [which, row] = (saved.get("pick") ?? "").split(".").map(parseFloat);
  const [widget, line] = [Widget.all[which], savedIndex("line", data.source)];
  select(null, [], [], []);
  if (widget?.isShown && row < widget.texts.length) (Widget.lastUsed = widget).move(row);
  if (line !== null && picked.rows[0] !== line) source.move(line); // it was picked in what is no longer shown
}

document.title = $("title").textContent = data.title;
$("legend").hidden = !isGradient;
for (const container of document.querySelectorAll("nav, .chips")) toolbar(container);
showPanes(panes.map((_, k) => (saved.has("panes") ? saved.get("panes")[k] === "1" : k < SHOWN_AT_FIRST)));
showPass(SIDES.includes(saved.get("side")) ? saved.get("side") : "diff");
showView(VIEWS.includes(saved.get("view")) ? saved.get("view") : "stages");
passes.move(savedIndex("pass", data.passes) ?? 0);
restorePick();
