"use strict";

const ROW = 18; // pixels, as --row
const MARGIN = 6; // rows drawn beyond each end of the window
const LONGEST = 2000; // characters drawn of one line
const MAP_STEPS = 150;

/** Children that are strings become text, never markup. */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

const STRING = /"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'/;
const NUMBER = /(?<![\w.%])(?:0x[\dA-Fa-f]+|\d+\.?\d*(?:e[-+]?\d+)?)\b/;
const grammar = (kinds) =>
  new RegExp(
    Object.entries({ ...kinds, string: STRING, number: NUMBER })
      .map(([kind, pattern]) => `(?<${kind}>${pattern.source})`)
      .join("|"),
    "g",
  );
const GRAMMARS = {
  py: grammar({
    comment: /#.*/,
    keyword: /\b(?:def|return|for|in|while|if|elif|else|and|or|not|is|lambda|break|continue|try|except|raise|assert)\b/,
  }),
  ir: grammar({ comment: /#.*/, type: /:: [^%]*/, value: /%\d+/, keyword: /\b(?:br|return|unless|def)\b|^\d+:/ }),
  s: grammar({ comment: /(?:# |\/\/ |; ).*/, value: /%\w+/, keyword: /^ +[a-z]\w*/ }),
  ptx: grammar({ comment: /\/\/.*/, value: /%[\w.]+/, keyword: /^\s+[a-z][\w.]*|\.(?:entry|func)\b/ }),
  other: grammar({
    comment: /;.*/,
    value: /[%@][\w.#-]+/,
    keyword: /\b(?:define|declare|ENTRY|ROOT|Op[A-Z]\w*|stablehlo\.\w+)\b|(?<= = )[a-z]+(?= )|^ +[a-z]+\b/,
  }),
};

function* coloured(text, kind) {
  let end = 0;
  for (const token of text.matchAll(GRAMMARS[kind] ?? GRAMMARS.other)) {
    const name = Object.keys(token.groups).find((name) => token.groups[name] !== undefined);
    yield text.slice(end, token.index);
    yield element("span", name, token[0]);
    end = token.index + token[0].length;
  }
  yield text.slice(end);
}

/** Rows with a cursor, which are one stop for Tab. The keys and Find work alike in all of these. */
class Widget {
  static all = [];
  static lastUsed = null;

  constructor(scroller, pick) {
    Object.assign(this, { scroller, pick, id: `widget${Widget.all.push(this) - 1}`, lit: [], cursor: -1 });
    Object.assign(scroller, { tabIndex: 0, role: "listbox" });
    scroller.addEventListener("focusin", () => (Widget.lastUsed = this));
  }

  get isShown() {
    return this.scroller.checkVisibility();
  }

  /** Go to the start of the next or the previous run of lit rows. */
  jump(forwards) {
    const starts = this.lit.filter((row, k) => this.lit[k - 1] !== row - 1);
    if (!forwards) starts.reverse();
    const next = starts.find((row) => (forwards ? row > this.cursor : row < this.cursor)) ?? starts[0];
    if (next !== undefined) this.move(next, false);
  }

  /** Whether the key is one of its own. */
  key(key) {
    const steps = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1, PageDown: this.page, PageUp: -this.page, Enter: 0, " ": 0 };
    const ends = { Home: 0, End: Infinity };
    if (key in steps) this.move(this.cursor < 0 ? this.start : this.cursor + steps[key]);
    else if (key in ends) this.move(ends[key]);
    else if (key === "n" || key === "p") this.jump(key === "n");
    else return false;
    return true;
  }
}

/** Lines of code. Only those in view are in the document, so its length costs nothing. */
class Listing extends Widget {
  /** `classes`, `number` and `decorate` say how a row looks, and `pick(row)` is called when the cursor moves. */
  constructor(name, { classes, number = (row) => row + 1, decorate = () => {}, pick }) {
    super(element("div", "scroller"), pick);
    Object.assign(this, { classes, number, decorate });
    this.rows = element("div", "rows");
    this.sheet = element("div", "sheet", this.rows);
    this.scroller.append(this.sheet);
    this.name = element("span", "", name);
    this.tally = element("span", "count");
    this.map = element("div", "map");
    this.root = element("section", "pane", element("h2", "", this.name, this.tally), this.scroller, this.map);
    this.root.dataset.name = name;
    this.scroller.ariaLabel = name;
    this.scroller.addEventListener("scroll", () => this.draw(true));
    this.rows.addEventListener("click", (event) => {
      const row = event.target.closest(".row");
      if (row && getSelection().isCollapsed) this.move(Number(row.dataset.row));
    });
    new ResizeObserver(() => this.resized()).observe(this.scroller);
  }

  show(lines, kind) {
    Object.assign(this, { lines, kind, cursor: -1 });
    const widest = (measure) => lines.reduce((most, _, row) => Math.max(most, measure(row)), 0);
    const gutter = widest((row) => String(this.number(row)).length) + 3;
    this.sheet.style.setProperty("--gutter", `${gutter}ch`);
    this.sheet.style.width = `${gutter + Math.min(widest((row) => lines[row].length), LONGEST) + 1}ch`;
    this.sheet.style.height = `${lines.length * ROW + 8}px`;
    this.scroller.scrollTo(0, 0);
    this.light([]);
    return this;
  }

  /** Mark these rows, which are in order, and bring them into view. */
  light(rows, reveal = true) {
    this.lit = rows;
    const total = this.lines.length.toLocaleString("en");
    this.tally.textContent = rows.length ? `${rows.length.toLocaleString("en")} of ${total} lines` : `${total} lines`;
    const steps = new Map(rows.map((row) => [Math.floor((row * MAP_STEPS) / this.lines.length), row]));
    this.map.replaceChildren(
      ...[...steps.values()].map((row) => {
        const mark = element("i", this.classes(row));
        mark.style.top = `${(100 * row) / this.lines.length}%`;
        mark.style.height = `${100 / this.lines.length}%`;
        return mark;
      }),
    );
    this.unrevealed = reveal && rows.length > 0;
    this.resized();
  }

  resized() {
    if (this.unrevealed && this.scroller.clientHeight) {
      this.unrevealed = false;
      this.revealLit();
    }
    this.draw();
  }

  /** Scroll to the window that holds the most lit rows. */
  revealLit() {
    const room = Math.max(1, Math.floor(this.scroller.clientHeight / ROW) - 1);
    let best = [0, 0];
    for (let first = 0, last = 0; last < this.lit.length; last++) {
      while (this.lit[last] - this.lit[first] >= room) first++;
      if (last - first > best[1] - best[0]) best = [first, last];
    }
    const [top, bottom] = best.map((k) => this.lit[k]);
    if (!this.sees(top) || !this.sees(bottom)) this.centre((top + bottom) / 2);
  }

  sees(row) {
    const { scrollTop, clientHeight } = this.scroller;
    return row * ROW >= scrollTop && (row + 1) * ROW <= scrollTop + clientHeight;
  }

  centre(row) {
    this.scroller.scrollTop = ROW * Math.round(row + 0.5 - this.scroller.clientHeight / ROW / 2);
  }

  draw(onlyIfMoved = false) {
    const { scrollTop, clientHeight } = this.scroller;
    const [top, bottom] = [Math.floor(scrollTop / ROW), Math.ceil((scrollTop + clientHeight) / ROW)];
    if (onlyIfMoved && top >= this.drawn[0] && bottom <= this.drawn[1]) return;
    this.drawn = [Math.max(0, top - MARGIN), bottom + MARGIN];
    const rows = this.lines.slice(...this.drawn).map((_, k) => this.row(this.drawn[0] + k));
    this.rows.style.top = `${this.drawn[0] * ROW}px`;
    this.rows.replaceChildren(...rows);
    this.scroller.setAttribute("aria-activedescendant", this.cursor < 0 ? "" : `${this.id}-${this.cursor}`);
  }

  row(row) {
    const classes = this.classes(row);
    const text = this.lines[row].slice(0, LONGEST);
    const code = element("span", "", ...(classes === "heading" ? [text] : coloured(text, this.kind)));
    const made = element("div", `row ${classes}`, element("span", "gutter", this.number(row)), code);
    finder.mark(code, this, row);
    this.decorate(made, row);
    made.classList.toggle("cursor", row === this.cursor);
    made.dataset.row = row;
    return Object.assign(made, { id: `${this.id}-${row}`, role: "option", ariaSelected: String(row === this.cursor) });
  }

  /** Without `picking`, the lit rows stay as they are. */
  move(row, picking = true) {
    this.cursor = Math.max(0, Math.min(row, this.lines.length - 1));
    if (!this.sees(this.cursor)) this.centre(this.cursor);
    if (picking) this.pick(this.cursor);
    this.draw();
  }

  get page() {
    return Math.floor(this.scroller.clientHeight / ROW) - 1;
  }

  /** Where a first key puts the cursor. */
  get start() {
    return this.lit.find((row) => this.sees(row)) ?? Math.ceil(this.scroller.scrollTop / ROW);
  }

  get texts() {
    return this.lines.map((line) => line.slice(0, LONGEST));
  }
}
