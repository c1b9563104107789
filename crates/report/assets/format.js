// Numbers as people read them, in the same words as in the terminal.

const KINDS = { lost: "lost", indirect: "indirectly lost", possible: "possibly lost", reachable: "still reachable" };
const NUMBERS = new Intl.NumberFormat("en-US");

function grouped(number) {
  return NUMBERS.format(number);
}

function counted(number, noun) {
  return `${grouped(number)} ${noun}${Math.abs(number) === 1 ? "" : "s"}`;
}

function signed(number) {
  return `${number > 0 ? "+" : ""}${grouped(number)}`;
}

function amount({ bytes, blocks }) {
  return `${counted(bytes, "byte")} in ${counted(blocks, "block")}`;
}

/** For where there is no room for every digit. */
function roughBytes(bytes) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

function duration(ms) {
  const [size, unit] = ms >= 7_200_000 ? [3_600_000, "h"] : ms >= 120_000 ? [60_000, "min"] : [1000, "s"];
  return `${Number((ms / size).toPrecision(3))} ${unit}`;
}

/** Rounded down, so that 100% means all; a dash if nothing was measured. */
function percent({ covered, total }) {
  return total ? `${(Math.floor((covered * 1000) / total) / 10).toFixed(1)}%` : "–";
}

function fraction({ covered, total }) {
  return `${grouped(covered)} / ${grouped(total)}`;
}

/** For sorting: what was not measured is not the worst. */
function share({ covered, total }) {
  return total ? covered / total : Infinity;
}

function sum(items, valueOf) {
  return items.reduce((total, item) => total + valueOf(item), 0);
}

function meter(ratio) {
  return el("span.meter", { "aria-hidden": "true" }, el("span", { style: `width: ${share(ratio) * 100}%` }));
}

function ratioCell(ratio, withMeter = false) {
  if (!ratio?.total) return el("span.quiet", "–");
  return [el("span.quiet", fraction(ratio)), el("span.percent", percent(ratio)), withMeter && meter(ratio)];
}

function kindBadge(kind) {
  return el(`span.badge.${kind}`, { title: KINDS[kind] }, kind);
}
