// A virtual list with columns that sort.

class Table {
  /**
   * A column is `{title, width, cell(row), key(row), numeric, ascending}`; false stands for one that is left out.
   * `rows(compare, text)` gives, in order, the rows that match the text in the search box.
   * `sortBy` is the title of the column that they start in the order of.
   * `wideCell(row)` may give a row one cell across all columns.
   * A click opens a row, unless there is an `onSelect` to show it in place.
   */
  constructor({ label, columns, wideCell, rows, sortBy, empty = "Nothing matches.", onSelect, onOpen, keys = {} }) {
    Object.assign(this, {
      columns: columns.filter(Boolean),
      rowsInOrder: rows,
      rows: [],
      text: "",
      wideCell,
      onSelect,
    });
    const forRow = (action) => () => this.selected && action(this.selected);
    this.list = new VirtualList({
      label,
      rowHeight: 28,
      render: (index) => el("", this.cells(this.rows[index]), !onSelect && { onclick: () => onOpen(this.rows[index]) }),
      onSelect: (index) => this.follow(this.rows[index]),
      onOpen: forRow(onOpen),
      keys: Object.fromEntries(Object.entries(keys).map(([key, action]) => [key, forRow(action)])),
    });
    this.headings = this.columns.map((column) =>
      el(`button.cell.${column.numeric ? "numeric" : ""}`, { onclick: () => this.sort(column) }, column.title),
    );
    this.note = el("p.empty", empty);
    this.element = el(".table", el(".headings", this.headings), this.note, this.list.element);
    this.element.style.setProperty("--columns", this.columns.map((column) => column.width).join(" "));
    const leastRems = sum(this.columns, (column) => Number(/[\d.]+/.exec(column.width)[0]));
    this.element.style.setProperty("--least-width", `${leastRems + 2}rem`);
    this.sort(this.columns.find((column) => column.title === sortBy));
  }

  cells(row) {
    const wide = this.wideCell?.(row);
    if (wide) return el(".cell.wide", wide);
    return this.columns.map((column) => el(`.cell.${column.numeric ? "numeric" : ""}`, column.cell(row)));
  }

  /** Numbers start with the largest and names with the first; a second time turns the order round. */
  sort(column) {
    this.ascending = column === this.sortedBy ? !this.ascending : (column.ascending ?? !column.numeric);
    this.sortedBy = column;
    const order = this.ascending ? "ascending" : "descending";
    this.headings.forEach((heading, at) => (heading.dataset.sorted = this.columns[at] === column ? order : ""));
    this.restart();
  }

  searchBox(label) {
    const search = (text) => {
      this.text = text;
      this.restart();
    };
    return searchBox(label, search, () => this.focus());
  }

  /** Shows the rows afresh from the top, as after a new search. */
  restart() {
    this.follow(undefined);
    this.refresh();
  }

  /** Shows the rows afresh, and keeps the cursor on its row if that is still there. */
  refresh() {
    const key = remembered(this.sortedBy.key);
    const direction = this.ascending ? 1 : -1;
    const compare = (a, b) => (key(a) < key(b) ? -direction : key(a) > key(b) ? direction : 0);
    this.rows = this.rowsInOrder(compare, this.text);
    this.note.hidden = this.rows.length > 0;
    this.list.reset(this.rows.length);
    this.select(this.selected);
  }

  select(row, options) {
    this.list.select(this.rows.length ? Math.max(0, this.rows.indexOf(row)) : -1, options);
  }

  follow(row) {
    if (row === this.selected) return;
    this.selected = row;
    this.onSelect?.(row);
  }

  focus() {
    this.list.focus();
  }
}

function numberColumn(title, width, key, format = grouped) {
  return { title, width, numeric: true, key, cell: (row) => format(key(row)) };
}

/** Sorts by the share that ran, the worst first. It is just wide enough for the ratio `largest`. */
function ratioColumn(title, largest, ratioOf, withMeter = false) {
  const key = (row) => (ratioOf(row) ? share(ratioOf(row)) : Infinity);
  const cell = (row) => ratioCell(ratioOf(row), withMeter);
  const rems = Math.max(0.55 * title.length + 2, 6 + 1.05 * grouped(largest.total).length + (withMeter ? 4.5 : 0));
  return { title, width: `${rems}rem`, numeric: true, ascending: true, key, cell };
}
