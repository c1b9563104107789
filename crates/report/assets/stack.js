// One stack, beside a table of them: the user's frames with their source, and the system's folded away.

function stackView(stack) {
  const groups = [];
  stack.frames.forEach((index, at) => {
    const frame = report.frames[index];
    // A stack that is all the system's has nothing better to show.
    const folds = frame.system && stack.own !== null;
    if (folds && groups.at(-1)?.folds) groups.at(-1).frames.push(frame);
    else groups.push({ folds, isOwn: at === stack.own, frames: [frame] });
  });
  const item = ({ frames, isOwn }) => {
    if (frames.length === 1) return frameView(frames[0], isOwn);
    const summary = el(
      "summary.clipped",
      `${frames.length} system frames, under `,
      el("span.name", frames.at(-1).name),
    );
    return el(
      "details.folded",
      summary,
      frames.map((frame) => frameView(frame, false)),
    );
  };
  return el(".stack", groups.length ? groups.map(item) : el("p.quiet", "No stack was recorded."));
}

function frameView(frame, isOwn) {
  const place =
    frame.file === null
      ? el("span.place", frame.place)
      : el("a.place", { href: sourceLink(frame.file, frame.line) }, frame.place);
  const name = el("span.name", { title: frame.name }, frame.name);
  const heading = el(
    ".call",
    name,
    frame.inlined && el("span.badge", "inlined"),
    isOwn && el("span.badge.yours", "your code"),
    place,
  );
  return el(`.frame.${isOwn ? "own" : ""}.${frame.system ? "system" : ""}`, heading, excerpt(frame, isOwn ? 2 : 0));
}

function excerpt({ file, line }, context) {
  // The wrong line would be worse than none.
  if (file === null || report.files[file].problem || line > sourceLines(file).length) return null;
  const rows = [];
  for (
    let number = Math.max(1, line - context);
    number <= Math.min(line + context, sourceLines(file).length);
    number++
  ) {
    rows.push(
      el(
        `.excerpt-line.${number === line ? "called" : ""}`,
        el("span.line-number", number),
        el("code", highlighter(file)(number)),
      ),
    );
  }
  return el(".excerpt", rows);
}

/**
 * The column that names a row by its `stack`. It goes on to the callers, since in a program with its own `xmalloc`
 * every stack starts alike. `mark(row)` may put something before the name.
 */
function stackColumn(mark = () => null) {
  const cell = (row) => {
    const { stack } = row;
    const { name, place } = mainFrame(stack);
    const callers = stack.frames.slice((stack.own ?? 0) + 1).map((frame) => report.frames[frame]);
    const path = callers
      .filter((frame) => !frame.system || stack.own === null)
      .slice(0, 4)
      .map((frame) => ` ← ${frame.name}`);
    const aside = el("span.quiet", ` ${place.split("/").at(-1)}`, el("span.name", path));
    return [mark(row), el("span.clipped", { title: [name, ...path].join("") }, el("span.name", name), aside)];
  };
  return {
    title: "Allocated in",
    width: "minmax(12rem, 1fr)",
    key: (row) => mainFrame(row.stack).name.toLowerCase(),
    cell,
  };
}

function openSource(stack) {
  const { file, line } = mainFrame(stack);
  if (file !== null) follow(sourceLink(file, line));
}

/** A table of rows that each have a `stack`, with `describe(row)` beside it for the one at the cursor. */
function stackBrowser({ describe, ...options }) {
  const detail = el("section.detail", { "aria-label": "Stack", tabindex: 0 });
  const onSelect = (row) => {
    replaceContent(detail, row && describe(row));
    detail.scrollTop = 0;
  };
  const table = new Table({ ...options, onSelect, onOpen: (row) => openSource(row.stack) });
  return { table, element: el(".split", table.element, detail) };
}
