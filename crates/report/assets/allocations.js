// The calls to allocators in the user's code. A leak check says nothing about those that never ran.

function allocationsView() {
  const sites = report.files.flatMap(({ name, coverage }, file) => {
    const order = (site) => `${name} ${String(site.line).padStart(10, "0")}`;
    return (
      coverage?.allocation_sites.map((site) => ({
        ...site,
        file,
        place: `${name}:${site.line}`,
        order: order(site),
      })) ?? []
    );
  });
  const code = ({ file, line }) =>
    report.files[file].problem ? "" : (sourceLines(file)[line - 1] ?? "").trim().slice(0, 300);
  const table = new Table({
    label: "Allocation sites",
    columns: [
      { title: "Checked", width: "7.5rem", key: (site) => Number(site.ran), cell: (site) => ranLabel(site.ran) },
      {
        title: "Place",
        width: "minmax(12rem, 1fr)",
        key: (site) => site.order,
        cell: (site) => clippedPath("span", site.place),
      },
      {
        title: "Allocator",
        width: "11rem",
        key: (site) => site.allocator,
        cell: (site) => clipped("span.name", site.allocator),
      },
      { title: "Source", width: "minmax(12rem, 2fr)", key: code, cell: (site) => clipped("code.quiet", code(site)) },
    ],
    sortBy: "Checked",
    rows: (compare, text) =>
      sites.filter((site) => `${site.place} ${site.allocator}`.toLowerCase().includes(text)).sort(compare),
    onOpen: (site) => follow(sourceLink(site.file, site.line)),
  });
  const advice = el(
    "span.quiet",
    "A call that never ran cannot have leaked in this run, so nothing is known about it.",
  );
  const toolbar = el(".toolbar", table.searchBox("Search sites"), advice);
  const status = el(".status", el("span", counted(sites.length, "site")), el("span", "Enter opens the source"));
  return { element: el(".view", toolbar, table.element, status), focus: () => table.focus() };
}
