// A list that has elements only for the rows on screen, so that its length does not matter.

/** Browsers cannot make an element much taller than this. A longer list scrolls faster than its scroll bar. */
const MAX_LIST_HEIGHT = 15_000_000;

class VirtualList {
  static made = 0;

  /** `render(index)` makes a row. `onSelect(index)` follows the cursor, and `onOpen(index)` is for Enter. */
  constructor({ label, rowHeight, render, onSelect, onOpen, keys = {} }) {
    Object.assign(this, { rowHeight, render, onSelect, count: 0, cursor: -1, id: `list-${VirtualList.made++}` });
    this.rows = el(".rows", { onclick: (event) => this.clicked(event) });
    this.extent = el(".extent", this.rows);
    this.element = el(".list", { tabindex: 0, role: "listbox", "aria-label": label }, this.extent);
    this.element.style.setProperty("--row-height", `${rowHeight}px`);
    this.element.addEventListener("scroll", () => this.draw());
    const move = (rows) => this.select(Math.min(Math.max(this.cursor + rows, 0), this.count - 1));
    const page = () => Math.max(1, Math.floor(this.element.clientHeight / rowHeight) - 1);
    const actions = {
      ArrowDown: () => move(1),
      ArrowUp: () => move(-1),
      PageDown: () => move(page()),
      PageUp: () => move(-page()),
      Home: () => move(-Infinity),
      End: () => move(Infinity),
      Enter: () => this.cursor >= 0 && onOpen?.(this.cursor),
      ...keys,
    };
    this.element.addEventListener("keydown", (event) => dispatchKey(event, actions));
    new ResizeObserver(() => this.draw()).observe(this.element);
  }

  /** Call it whenever the rows change, even if their number does not. */
  reset(count) {
    this.count = count;
    this.cursor = Math.min(this.cursor, count - 1);
    this.extent.style.height = `${Math.min(count * this.rowHeight, MAX_LIST_HEIGHT)}px`;
    this.rows.replaceChildren();
    this.draw();
  }

  select(index, { centred = false } = {}) {
    this.cursor = index;
    const [top, view] = [index * this.rowHeight, this.element.clientHeight];
    const justInView = Math.min(top, Math.max(this.element.scrollTop * this.speed(), top + this.rowHeight - view));
    this.element.scrollTop = (centred ? top - view / 3 : justInView) / this.speed();
    this.draw();
    this.onSelect?.(index);
  }

  focus() {
    this.element.focus({ preventScroll: true });
  }

  speed() {
    const view = this.element.clientHeight;
    return Math.max(1, (this.count * this.rowHeight - view) / (MAX_LIST_HEIGHT - view));
  }

  clicked(event) {
    const row = event.target.closest(".row");
    if (row && !event.target.closest("a")) this.select(Number(row.dataset.index));
  }

  draw() {
    const scrolled = this.element.scrollTop;
    const top = scrolled * this.speed();
    const first = Math.max(0, Math.floor(top / this.rowHeight) - 10);
    const end = Math.min(this.count, Math.ceil((top + window.innerHeight) / this.rowHeight) + 10);
    this.rows.style.top = `${scrolled - top + first * this.rowHeight}px`;

    // Rows that stay are left alone, so that text selected in them stays selected.
    const indexOf = (row) => Number(row.dataset.index);
    [...this.rows.children].filter((row) => indexOf(row) < first || indexOf(row) >= end).forEach((row) => row.remove());
    const kept = [...this.rows.children].map(indexOf);
    const make = (from, to) => Array.from({ length: to - from }, (_, offset) => this.makeRow(from + offset));
    this.rows.prepend(...make(first, kept[0] ?? end));
    this.rows.append(...make((kept.at(-1) ?? end - 1) + 1, end));

    for (const row of this.rows.children) row.setAttribute("aria-selected", indexOf(row) === this.cursor);
    this.element.setAttribute("aria-activedescendant", `${this.id}-${this.cursor}`);
  }

  makeRow(index) {
    const position = { "data-index": index, "aria-posinset": index + 1, "aria-setsize": this.count };
    return fill(this.render(index), ["row"], [{ id: `${this.id}-${index}`, role: "option", ...position }]);
  }
}
