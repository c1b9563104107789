// Line charts of bytes over a series of results.

const CHART_MARGIN = { left: 64, right: 28, top: 12, bottom: 24 };

class Chart {
  /** `times` are in milliseconds, or null to space `count` results evenly. */
  constructor(times, count) {
    this.positions = times ?? Array.from({ length: count }, (_, at) => at + 1);
    this.label = times ? duration : (position) => `result ${position}`;
    this.lines = [];
    this.element = el(".chart", { role: "img", "aria-label": "Bytes held over time" });
    new ResizeObserver(() => this.draw()).observe(this.element);
  }

  /** A line is `{name, bytes, colour, strong, onClick}`. It is dotted where its bytes are null, which means unknown. */
  show(lines) {
    this.lines = lines;
    this.draw();
    return this;
  }

  draw() {
    const { clientWidth: width, clientHeight: height } = this.element;
    if (!width) return;
    const { left, right, top, bottom } = CHART_MARGIN;
    const [start, end] = [this.positions[0], this.positions.at(-1)];
    const levels = roundLevels(Math.max(1, ...this.lines.map((line) => Math.max(...line.bytes))));
    const x = (position) => left + ((position - start) / (end - start || 1)) * (width - left - right);
    const y = (bytes) => height - bottom - (bytes / levels.at(-1)) * (height - top - bottom);

    const grid = levels.map((bytes) => [
      svg("line.grid", { x1: left, x2: width - right, y1: y(bytes), y2: y(bytes) }),
      svg("text", { x: left - 8, y: y(bytes) + 4, "text-anchor": "end" }, roughBytes(bytes)),
    ]);
    let free = 0;
    const labels = this.positions.map((position) => {
      if (x(position) < free) return null;
      free = x(position) + 72;
      return svg("text", { x: x(position), y: height - 6, "text-anchor": "middle" }, this.label(position));
    });
    const lines = this.lines.map((line) => this.drawLine(line, x, y));
    this.element.replaceChildren(svg("svg", { width, height }, grid, labels, lines));
  }

  drawLine({ name, bytes, colour, strong, onClick }, x, y) {
    const step = (position, at) => `${isPresent(bytes[at - 1]) ? "L" : "M"}${x(position)},${y(bytes[at])}`;
    const path = this.positions.map((position, at) => (bytes[at] === null ? "" : step(position, at))).join("");
    const known = this.positions.flatMap((position, at) =>
      bytes[at] === null ? [] : `${x(position)},${y(bytes[at])}`,
    );
    const bridge = known.length < bytes.length && svg("polyline", { points: known.join(" ") });
    const dot = (position, at) => {
      const tip = svg("title", `${name}: ${counted(bytes[at], "byte")} at ${this.label(position)}`);
      return (
        bytes[at] !== null && svg("circle", { cx: x(position), cy: y(bytes[at]), r: bytes.length > 60 ? 1.5 : 3 }, tip)
      );
    };
    const group = `g.series.colour-${colour}.${strong ? "strong" : ""}`;
    return svg(
      group,
      { onclick: onClick },
      bridge,
      svg("path", { d: path }, svg("title", name)),
      this.positions.map(dot),
    );
  }
}

/** From zero to at least `most`, in a few round steps. */
function roundLevels(most) {
  const magnitude = 10 ** Math.max(0, Math.floor(Math.log10(most / 4)));
  const step = magnitude * [1, 2, 5, 10].find((factor) => factor * magnitude * 4 >= most);
  return Array.from({ length: Math.ceil(most / step) + 1 }, (_, at) => at * step);
}

/** The shape of a series, small enough for a cell. */
function sparkline(bytes) {
  const most = Math.max(1, ...bytes);
  const point = (value, at) =>
    value === null ? "" : `${1 + (at / (bytes.length - 1)) * 58},${17 - (value / most) * 16}`;
  return svg(
    "svg.sparkline",
    { width: 60, height: 18, "aria-hidden": "true" },
    svg("polyline", { points: bytes.map(point).join(" ") }),
  );
}
