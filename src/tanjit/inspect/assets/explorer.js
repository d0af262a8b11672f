// Ties the page together. A source line is known by its row. Each line of a stage has a group of origins,
// and an origin is a chain of source rows, outermost call first, in the forward or the reverse part.

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const origins = data.origins.map(([reverse, ...chain]) => ({ reverse: Boolean(reverse), chain }));
const groups = data.groups.map((members) => members.map((k) => origins[k]));
const isGradient = origins.some((origin) => origin.reverse);
const SHOWN_AT_FIRST = 6;

/** The origins that are lit, and the source rows that are lit or that call those. */
let picked = { origins: new Set(), rows: [], callers: new Set() };

function classesOf(members) {
  const lit = members.filter((origin) => picked.origins.has(origin));
  const parts = isGradient ? (lit.length ? lit : members).map(({ reverse }) => (reverse ? "reverse" : "forward")) : [];
  return [...new Set(parts), ...(lit.length ? ["lit"] : [])].join(" ");
}

function button(label, action, ...more) {
  const made = element("button", "", label, ...more);
  made.addEventListener("click", action);
  return made;
}

function pressOnly(buttons, chosen) {
  for (const other of buttons) other.ariaPressed = String(other === chosen);
}

// Picking

/** A source row lights all that comes from it, and from what it calls. */
function pickSource(row, from) {
  const lit = origins.filter(({ chain }) => chain.includes(row));
  select(from, lit, data.source[row][0] ? [row] : [], []);
}

/** A line of a stage lights what has the same origin. Lowered IR knows no caller and no direction: it fits any. */
function pickLine(pane, members) {
  const last = ({ chain }) => chain.at(-1);
  const rows = [...new Set(members.map(last))].sort((a, b) => a - b);
  const lit = pane.isLowered ? origins.filter(({ chain }) => rows.some((row) => chain.includes(row))) : members;
  select(pane, lit, rows, members.flatMap(({ chain }) => chain.slice(0, -1)));
}

function select(from, lit, rows, callers) {
  picked = { origins: new Set(lit), rows, callers: new Set(callers) };
  const inLowered = new Set([...rows, ...lit.map(({ chain }) => chain.at(-1))]);
  const isLit = groups.map((members) => members.some((origin) => picked.origins.has(origin)));
  const isLitInLowered = groups.map((members) => members.some(({ chain }) => inLowered.has(chain[0])));
  for (const pane of [source, ...panes]) if (pane !== from) pane.cursor = -1;
  for (const pane of panes) {
    pane.litGroups = pane.isLowered ? isLitInLowered : isLit;
    pane.light(pane.stage.groups.flatMap((group, row) => (pane.litGroups[group] ? [row] : [])), pane !== from);
  }
  source.light(rows, source !== from);
  for (const { node, row } of findings) node.classList.toggle("lit", rows.includes(row));
  if (from) findings.find(({ row }) => rows.includes(row))?.node.scrollIntoView({ block: "nearest" });
  lightGraph(from !== graph);
  const numbers = (some) => [...some].map((row) => data.source[row][0]).join(", ");
  const called = picked.callers.size ? `, called from ${numbers(picked.callers)}` : "";
  const counts = panes.map((pane) => `${pane.lit.length} in ${pane.stage.name}`).join(", ");
  $("status").textContent = rows.length ? `Line ${numbers(rows)}${called}: ${counts}` : "Pick a line in any pane.";
}

// The source, the explanation and the stages

const costlyRows = new Set(data.findings.filter(([, costly]) => costly).map(([row]) => row));
const source = new Listing("source", {
  number: (row) => data.source[row][0] ?? "",
  pick: (row) => pickSource(row, source),
  classes(row) {
    if (data.source[row][0] === null) return "heading";
    const flags = { lit: picked.rows.includes(row), caller: picked.callers.has(row), costly: costlyRows.has(row) };
    return Object.keys(flags).filter((name) => flags[name]).join(" ");
  },
}).show(data.source.map(([, text]) => text), "py");
$("left").prepend(source.root);

$("findings").append(element("h2", "", "explain"), ...data.notes.map((note) => element("p", "", note)));
const findings = data.findings.map(([row, costly, text]) => {
  const number = element("b", "", `${row === null ? "" : data.source[row][0]} ${costly ? "!" : " "}`);
  const node = button(number, () => row !== null && pickSource(row, null), element("span", "", text));
  node.classList.toggle("costly", costly);
  node.classList.toggle("reverse", text.startsWith("in reverse:"));
  $("findings").append(node);
  return { node, row };
});

const panes = data.stages.map((stage, k) => {
  const isLowered = stage.name === "lowered.ir";
  const pane = new Listing(stage.name, {
    pick: (row) => pickLine(pane, groups[stage.groups[row]]),
    classes: (row) => (isLowered ? (pane.litGroups[stage.groups[row]] ? "lit" : "") : classesOf(groups[stage.groups[row]])),
  });
  const chip = button(stage.name, () => setShown(pane.root.hidden));
  function setShown(shown) {
    pane.root.hidden = !shown;
    chip.ariaPressed = String(shown);
  }
  Object.assign(pane, { stage, isLowered, litGroups: [] }).show(stage.lines, stage.name.split(".").at(-1));
  setShown(k < SHOWN_AT_FIRST);
  $("stage-chips").append(chip);
  $("panes").append(pane.root);
  return pane;
});

// The passes

const changes = new Listing("diff", {
  number: () => "",
  classes: (row) => ({ "+": "added", "-": "removed", " ": "" })[changes.lines[row][0]] ?? "heading",
}).show([]);
$("passes").append(changes.root);
const longestPass = Math.max(...data.passes.map(({ seconds }) => seconds ?? 0));
const passButtons = data.passes.map(({ name, seconds, diff, size }) => {
  const count = (sign) => diff.filter((line) => line[0] === sign).length;
  const effect = !diff ? `${size} lines` : diff.length ? `+${count("+")} \u2212${count("-")}` : "";
  const time = seconds === null ? "" : `${(1000 * seconds).toFixed(1)} ms`;
  const made = button(element("span", "", name), open, element("small", "", effect), element("span", "", time));
  function open() {
    pressOnly(passButtons, made);
    const nothing = diff ? "This pass changed nothing." : "This step writes another language: see it under Stages.";
    const lines = diff?.length ? diff.map((line) => (line === "@" ? "\u22ef" : line)) : [nothing];
    changes.show(lines, name.includes(".") ? "other" : "ir").name.textContent = name;
  }
  made.classList.toggle("idle", diff?.length === 0);
  made.style.setProperty("--share", `${(100 * seconds) / longestPass}%`);
  $("pass-list").append(made);
  return made;
});
passButtons[0]?.click();

/** The arrows go through `nodes()` while the focus is in `container`. */
function steerByArrows(container, nodes) {
  container.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const next = step && nodes()[nodes().indexOf(document.activeElement) + step];
    if (!next) return;
    next.focus();
    next.dispatchEvent(new Event("click"));
    event.preventDefault();
  });
}
steerByArrows($("pass-list"), () => passButtons);
steerByArrows($("findings"), () => findings.map(({ node }) => node));
steerByArrows($("canvas"), () => graph.blocks.map(({ node }) => node));

// The graph, which is drawn when it is first looked at

const graph = { pane: null, blocks: [] };
const graphChips = panes
  .filter(({ stage }) => stage.name.endsWith(".ir"))
  .map((pane) => {
    const chip = button(pane.stage.name, () => {
      pressOnly(graphChips, chip);
      Object.assign(graph, { pane, blocks: drawGraph($("canvas"), pane.lines), isLowered: pane.isLowered });
      for (const block of graph.blocks) {
        block.members = [...new Set(block.rows.flatMap((row) => groups[pane.stage.groups[row]]))];
        block.node.addEventListener("click", () => pickLine(graph, block.members));
      }
      lightGraph(true);
    });
    $("graph-chips").append(chip);
    return chip;
  });

function lightGraph(reveal) {
  if ($("graph").hidden) return;
  for (const block of graph.blocks) {
    block.lit = block.rows.some((row) => graph.pane.litGroups[graph.pane.stage.groups[row]]);
    const reverse = block.members.length && block.members.every((origin) => origin.reverse);
    block.node.setAttribute("class", `block${block.lit ? " lit" : ""}${reverse ? " reverse" : ""}`);
  }
  if (reveal) graph.blocks.find(({ lit }) => lit)?.node.scrollIntoView({ block: "nearest", inline: "nearest" });
}

// Views, theme and keys

const VIEWS = ["stages", "passes", "graph"];
function showView(chosen) {
  for (const view of VIEWS) {
    $(view).hidden = view !== chosen;
    $(`tab-${view}`).ariaSelected = String(view === chosen);
  }
  if (chosen === "graph" && !graph.pane) graphChips.at(-1).click();
  lightGraph(true);
}
for (const view of VIEWS) $(`tab-${view}`).addEventListener("click", () => showView(view));

$("theme").addEventListener("click", () => {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = dark ? "light" : "dark";
});

$("find").addEventListener("keydown", (event) => {
  const pane = Listing.current ?? source;
  if (event.key === "Enter") $("find").ariaInvalid = String(!pane.find($("find").value));
  if (event.key === "Escape") pane.scroller.focus();
  event.stopPropagation();
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (VIEWS[event.key - 1]) showView(VIEWS[event.key - 1]);
  else if (event.key === "t") $("theme").click();
  else if (event.key === "/") $("find").select();
  else if (event.key === "Escape") select(null, [], [], []);
  else return;
  event.preventDefault();
});

document.title = $("title").textContent = data.title;
$("legend").hidden = !isGradient;
showView("stages");
select(null, [], [], []);
