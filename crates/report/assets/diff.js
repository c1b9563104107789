// What changed between results: the stacks that grew, and the lines gained and lost.

function growthView() {
  const { times_ms, totals, stacks } = report.growth;
  const growth = (row) => row.bytes_gained;
  const chart = new Chart(times_ms, totals.length);
  let onlySteady = false;
  const { table, element } = stackBrowser({
    label: "Stacks that changed",
    columns: [
      numberColumn("Bytes", "7.5rem", growth, (bytes) => el(bytes < 0 ? "span.good" : "span", signed(bytes))),
      numberColumn("Blocks", "5.5rem", (row) => row.blocks_gained, signed),
      trendColumn(),
      stackColumn(),
    ],
    sortBy: "Bytes",
    rows: (compare, text) =>
      stacks
        .filter(stackSearch(text))
        .filter((row) => row.steady || !onlySteady)
        .sort(compare),
    empty: stacks.length ? "No stack matches." : "No stack changed.",
    describe: (row) => [
      el("h2", `${signed(growth(row))} bytes, ${signed(row.blocks_gained)} blocks`, steadyBadge(row)),
      el(
        "p.quiet",
        `From ${grouped(row.bytes[0])} to ${counted(row.bytes.at(-1), "byte")}`,
        row.bytes.at(-1) > 0 && `, ${KINDS[row.kind]}`,
        ".",
      ),
      chart.show([{ name: mainFrame(row.stack).name, bytes: row.bytes, colour: 0, strong: true }]).element,
      stackView(row.stack),
      facts({ Allocator: row.stack.allocator, "Stack id": row.stack.id }),
    ],
  });
  const keepSteady = (isOn) => {
    onlySteady = isOn;
    table.restart();
  };
  const steady =
    totals.length > 2
      ? checkbox("Only steady growth", false, keepSteady)
      : el("span.quiet", "Give three or more snapshots to see which stacks grow steadily.");
  const toolbar = el(".toolbar", table.searchBox("Search stacks"), steady);
  const status = el(
    ".status",
    el("span", `From ${amount(totals[0])} to ${amount(totals.at(-1))}`),
    el("span", "↑ ↓ choose a stack · Enter opens its source"),
  );
  return { element: el(".view", toolbar, element, status), focus: () => table.focus() };
}

function coverageChangeView() {
  const { files, old: before, new: after } = report.coverage_change;
  const name = (change) => report.files[change.file].name;
  const lines = (title, tone, sign, linesOf) => {
    return numberColumn(
      title,
      "6rem",
      (change) => linesOf(change).length,
      (count) => count > 0 && el(`span.${tone}`, sign + grouped(count)),
    );
  };
  const nameCell = (change) => [
    clippedPath("span.file", name(change)),
    change.edited &&
      el("span.badge.possible", { title: "Its text changed, so only its totals are compared" }, "edited"),
  ];
  const table = new Table({
    label: "Files whose coverage changed",
    columns: [
      { title: "File", width: "minmax(14rem, 1fr)", key: name, cell: nameCell },
      lines("Lost", "bad", "−", (change) => change.lost),
      lines("Gained", "good", "+", (change) => change.gained),
      ratioColumn("Lines before", before.lines, (change) => change.old, true),
      ratioColumn("Lines after", after.lines, (change) => change.new, true),
    ],
    sortBy: "Lost",
    rows: (compare, text) => files.filter((change) => name(change).toLowerCase().includes(text)).sort(compare),
    empty: files.length ? "No file matches." : "The same lines ran.",
    onOpen: (change) => follow(sourceLink(change.file, change.lost[0] ?? change.gained[0])),
  });
  const toolbar = el(".toolbar", table.searchBox("Search files"));
  const status = el(
    ".status",
    el("span", `${counted(files.length, "file")} changed`),
    el("span", "Enter opens the source"),
  );
  return { element: el(".view", toolbar, table.element, status), focus: () => table.focus() };
}
