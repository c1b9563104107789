// The sites that hold memory, the largest first.

function leaksView() {
  const filters = siteFilters();
  const { sites, processes } = report.leaks;
  const severity = (site) => Object.keys(KINDS).indexOf(site.kind);
  const { table, element } = stackBrowser({
    label: "Allocation stacks",
    columns: [
      numberColumn("Bytes", "7.5rem", (site) => site.bytes),
      numberColumn("Blocks", "5.5rem", (site) => site.blocks),
      { title: "Kind", width: "6rem", key: severity, cell: (site) => kindBadge(site.kind) },
      processes.length > 1 && {
        title: "Process",
        width: "6rem",
        key: (site) => site.process,
        cell: (site) => clipped("span", site.process),
      },
      stackColumn(),
    ],
    sortBy: "Bytes",
    rows: (compare) => filters.sites.toSorted(compare),
    empty: sites.length ? "No stack matches these filters." : "No blocks were outstanding.",
    describe: describeSite,
  });
  const status = el(".status", { role: "status" });
  const view = {
    element: el(".view", element, status),
    focus: () => table.focus(),
    update() {
      table.restart();
      const shown = {
        bytes: sum(filters.sites, (site) => site.bytes),
        blocks: sum(filters.sites, (site) => site.blocks),
      };
      const scope = `${grouped(filters.sites.length)} of ${counted(sites.length, "stack")}: ${amount(shown)}`;
      replaceContent(
        status,
        el("span.clipped", [scope, ...omissions()].join(" · ")),
        el("span", "↑ ↓ choose a stack · Enter opens its source"),
      );
    },
    /** `#leaks/3` leads to the fourth site. */
    show(index) {
      filters.attach(view);
      if (!sites[index]) return;
      if (!filters.sites.includes(sites[index])) filters.reset(Object.keys(KINDS));
      table.select(sites[index], { centred: true });
    },
  };
  return view;
}

/** What no filter will bring into the table. */
function omissions() {
  const { suppressed, families_left_out: leftOut } = report.leaks;
  const hidden = sum(suppressed, (each) => each.bytes);
  const notes = [
    hidden > 0 && `${counted(hidden, "byte")} suppressed`,
    leftOut.length > 0 && `allocators left out: ${leftOut.join(", ")}`,
  ];
  return notes.filter(Boolean);
}

const KIND_MEANINGS = {
  lost: "Nothing points at this memory any more.",
  indirect: "Only lost blocks point at this memory; freeing those properly should free it too.",
  possible: "Only pointers into the middle of it lead to this memory.",
  reachable: "The program still points at this memory.",
};

function describeSite(site) {
  const sizes = site.sizes.map(({ size, blocks }) => `${grouped(blocks)} × ${grouped(size)}`);
  if (sizes.length && sum(site.sizes, ({ blocks }) => blocks) < site.blocks) sizes.push("…");
  return [
    el("h2", `${amount(site)} `, el(`span.${site.kind}`, KINDS[site.kind])),
    el(
      "p.quiet",
      KIND_MEANINGS[site.kind],
      site.stack.allocator && [" It came from ", el("span.name", site.stack.allocator), "."],
    ),
    stackView(site.stack),
    site.truncated && el("p.quiet", "The stack goes on beyond the depth limit."),
    facts({
      "Blocks × bytes": sizes.join(", "),
      Family: site.family,
      Process: site.process,
      "Stack id": site.stack.id,
    }),
  ];
}

function facts(values) {
  return el(
    "dl.facts",
    Object.entries(values).map(([name, value]) => value !== "" && [el("dt", name), el("dd", value)]),
  );
}
