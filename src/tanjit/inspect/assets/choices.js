// Lists whose items are all in the document, and rows of buttons. Each is one stop for Tab.

/** The findings, the passes, or the blocks of a graph. */
class Choices extends Widget {
  page = 10;

  /** With `keepsLit`, to pick an item does not change what is lit, so `n` and `p` pick too. */
  constructor(scroller, pick, keepsLit = false) {
    super(scroller, pick);
    Object.assign(this, { keepsLit, nodes: [] });
  }

  show(nodes) {
    Object.assign(this, { nodes, cursor: -1 });
    for (const [row, node] of nodes.entries()) {
      Object.assign(node, { id: `${this.id}-${row}`, role: "option" });
      if (node instanceof HTMLElement) node.tabIndex = -1;
      node.addEventListener("click", () => {
        this.scroller.focus({ preventScroll: true });
        this.move(row);
      });
    }
    return this;
  }

  light(rows, reveal = true) {
    const lit = new Set((this.lit = rows));
    for (const [row, node] of this.nodes.entries()) {
      node.classList.toggle("lit", lit.has(row));
      node.ariaSelected = String(row === this.cursor);
    }
    if (reveal) this.reveal(rows[0]);
  }

  reveal(row) {
    this.nodes[row]?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  move(row, picking = true) {
    if (!this.nodes.length) return;
    this.cursor = Math.max(0, Math.min(row, this.nodes.length - 1));
    this.scroller.setAttribute("aria-activedescendant", this.nodes[this.cursor].id);
    if (picking || this.keepsLit) this.pick(this.cursor);
    this.light(this.lit, false);
    this.reveal(this.cursor);
  }

  get start() {
    return this.lit[0] ?? 0;
  }

  get texts() {
    return this.nodes.map((node) => node.textContent);
  }

  draw() {
    for (const [row, node] of this.nodes.entries()) finder.mark(node, this, row);
  }
}

function button(label, action, ...more) {
  const made = element("button", "", label, ...more);
  if (action) made.addEventListener("click", action);
  return made;
}

function pressOnly(buttons, chosen) {
  for (const other of buttons) other.ariaPressed = String(other === chosen);
}

/** The left and right arrows go through its buttons. */
function toolbar(container) {
  const buttons = [...container.querySelectorAll("button")];
  const stopAt = (chosen) => buttons.forEach((other) => (other.tabIndex = other === chosen ? 0 : -1));
  stopAt(buttons[0]);
  container.addEventListener("focusin", (event) => stopAt(event.target));
  container.addEventListener("keydown", (event) => {
    const step = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
    if (step) buttons.at((buttons.indexOf(event.target) + step) % buttons.length).focus();
  });
}
