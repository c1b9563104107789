// The tree of folders, files and functions behind the coverage table.

const MEASURES = ["lines", "functions", "branches", "allocation_sites"];
/** With more files than this, folders start closed. */
const MAX_FILES_OPEN = 200;

/** Returns the top nodes. A node is `{type, name, path, depth, totals, leaked, isOpen, children}`. */
function coverageTree() {
  const folder = (name) => ({ type: "folder", name, children: [], folders: new Map() });
  const top = folder("");
  const files = report.files.map((file, index) => ({ ...file, index })).filter((file) => file.coverage);
  for (const file of files) {
    const names = file.name.split("/");
    let parent = top;
    for (const name of names.slice(0, -1)) {
      if (!parent.folders.has(name)) {
        parent.folders.set(name, folder(name));
        parent.children.push(parent.folders.get(name));
      }
      parent = parent.folders.get(name);
    }
    parent.children.push(fileNode(file, names.at(-1)));
  }
  top.children.forEach((node) => settle(node, null, files.length <= MAX_FILES_OPEN));
  // One folder that is closed would show nothing.
  if (top.children.length === 1 && top.children[0].type === "folder") top.children[0].isOpen = true;
  return top.children;
}

function fileNode({ index, name: path, coverage, totals, problem }, name) {
  const children = coverage.functions.map(({ name, line, hit, no_code }) => {
    return {
      type: "function",
      name,
      path: name.toLowerCase(),
      file: index,
      line,
      hit,
      no_code,
      children: [],
      totals: {},
      leaked: 0,
    };
  });
  const leaked = sum(suspectsIn(index).filter(isLeak), (site) => site.bytes);
  return {
    type: "file",
    name,
    path: path.toLowerCase(),
    file: index,
    totals,
    leaked,
    children,
    problem,
    approximate: coverage.approximate,
  };
}

/** Joins a folder with its only subfolder, and adds up what is in it. */
function settle(node, parent, isOpen) {
  Object.assign(node, { parent, depth: parent ? parent.depth + 1 : 0 });
  while (node.type === "folder" && node.children.length === 1 && node.children[0].type === "folder") {
    Object.assign(node, { name: `${node.name}/${node.children[0].name}`, children: node.children[0].children });
  }
  node.children.forEach((child) => settle(child, node, isOpen));
  if (node.type !== "folder") return;
  const add = (measure, field) => sum(node.children, (child) => child.totals[measure][field]);
  const totals = MEASURES.map((measure) => [
    measure,
    { covered: add(measure, "covered"), total: add(measure, "total") },
  ]);
  Object.assign(node, {
    isOpen,
    totals: Object.fromEntries(totals),
    leaked: sum(node.children, (child) => child.leaked),
  });
}

/** The rows to show. A search keeps the files and functions that have the `text`, and opens the way to them. */
function visibleNodes(nodes, compare, text) {
  const isMatch = (node) => node.path?.includes(text);
  const leadsToMatch = (node) => isMatch(node) || node.children.some(leadsToMatch);
  const rows = [];
  const visit = (siblings, isSearching) => {
    for (const node of (isSearching ? siblings.filter(leadsToMatch) : [...siblings]).sort(compare)) {
      rows.push(node);
      const searchesOn = isSearching && !isMatch(node);
      node.showsChildren = searchesOn || node.isOpen;
      if (node.showsChildren) visit(node.children, searchesOn);
    }
  };
  visit(nodes, text !== "");
  return rows;
}
