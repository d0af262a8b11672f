// Find searches all that is shown, ignoring case, and starts in the pane that is in use.

const finder = {
  pattern: null,
  /** Each has its widget, its row, and its place among the matches of that row. */
  hits: [],
  current: null,

  search(text) {
    this.pattern = text ? new RegExp(text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "gi") : null;
    this.current = null;
    this.refresh();
  },

  /** Call it when what is shown has changed. */
  refresh() {
    const shown = Widget.all.filter((widget) => widget.isShown);
    this.hits = (this.pattern ? shown : []).flatMap((widget) =>
      widget.texts.flatMap((text, row) => (text.match(this.pattern) ?? []).map((_, nth) => ({ widget, row, nth }))),
    );
    const place = this.hits.findIndex(({ widget, row, nth }) => this.isCurrent(widget, row, nth));
    this.current = this.hits[place] ?? null;
    const count = this.hits.length.toLocaleString("en");
    const said = this.current ? `${place + 1} of ${count}` : `${count} match${this.hits.length === 1 ? "" : "es"}`;
    document.getElementById("found").textContent = this.pattern ? said : "";
    document.getElementById("find").ariaInvalid = String(Boolean(this.pattern) && !this.hits.length);
    for (const widget of Widget.all) widget.draw();
  },

  isCurrent(widget, row, nth) {
    return this.current?.widget === widget && this.current.row === row && this.current.nth === nth;
  },

  /** Go to the next match or the one before. The first is looked for from the cursor of `home`. */
  step(forwards, home) {
    const order = ({ widget, row }) => Widget.all.indexOf(widget) - Widget.all.indexOf(home) || row - home.cursor - 0.5;
    const own = this.hits.findIndex(({ widget }) => widget === home);
    const after = this.hits.findIndex((hit) => order(hit) > 0 && (own < 0 || hit.widget === home));
    const next = this.current ? this.hits.indexOf(this.current) + forwards : Math.max(after < 0 ? own : after, 0);
    this.current = this.hits.at((next - !forwards) % this.hits.length) ?? null;
    if (!this.current) return;
    const { widget, row } = this.current;
    (Widget.lastUsed = widget).move(row);
    this.refresh();
    widget.scroller.querySelector(".current")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  },

  /** Mark the matches in the node of one row. A match may run over several of its parts. */
  mark(node, widget, row) {
    for (const old of node.querySelectorAll(".mark")) old.replaceWith(old.textContent);
    node.normalize();
    const matches = this.pattern ? [...node.textContent.matchAll(this.pattern)] : [];
    if (!matches.length) return;
    const walker = document.createTreeWalker(node, NodeFilter.SHOW_TEXT);
    const parts = [];
    for (let start = 0; walker.nextNode(); start += walker.currentNode.length) parts.push([walker.currentNode, start]);
    for (const [part, start] of parts) {
      for (const [nth, { index, 0: text }] of [...matches.entries()].reverse()) {
        const [from, to] = [Math.max(index - start, 0), Math.min(index + text.length - start, part.length)];
        if (from >= to) continue;
        part.splitText(to);
        const inside = part.splitText(from);
        const mark = node instanceof SVGElement ? shape("tspan", {}) : element("mark");
        mark.setAttribute("class", this.isCurrent(widget, row, nth) ? "mark current" : "mark");
        inside.replaceWith(mark);
        mark.append(inside);
      }
    }
  },
};
