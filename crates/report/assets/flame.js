// A flame graph of the chosen sites: callers above, what they called below, each as wide as its bytes.

const FLAME_ROW_HEIGHT = 22;
/** Narrower boxes are not drawn until a zoom makes them wider. */
const FLAME_MIN_SHARE = 0.003;

/** A function, reached by one path of calls. Its children are worked out only once somebody looks. */
class FlameNode {
  constructor(name, sites, parent, system) {
    Object.assign(this, { name, sites, parent, system, depth: parent ? parent.depth + 1 : 0 });
    this.bytes = sum(sites, (site) => site.bytes);
  }

  /** The kind that most of its bytes are. */
  get kind() {
    const kinds = [...groupBy(this.sites, (site) => site.kind)].map(([kind, sites]) => [
      kind,
      sum(sites, (site) => site.bytes),
    ]);
    return kinds.sort((a, b) => b[1] - a[1])[0][0];
  }

  get children() {
    // Below the innermost frame comes the allocator, and below that nothing.
    const frameOf = ({ stack }) => report.frames[stack.frames[stack.frames.length - 1 - this.depth]];
    const nameOf = (site) =>
      frameOf(site)?.name ?? (site.stack.frames.length === this.depth ? site.stack.allocator : "");
    return (this.known ??= [...groupBy(this.sites, nameOf)]
      .filter(([name]) => name)
      .map(([name, sites]) => new FlameNode(name, sites, this, frameOf(sites[0])?.system ?? true))
      .sort((a, b) => b.bytes - a.bytes));
  }
}

function flameView() {
  const filters = siteFilters();
  const graph = el(".flame", { tabindex: 0, role: "application", "aria-label": "Flame graph" });
  const readout = el("span.clipped", { role: "status" });
  const boxes = new Map();
  let root, zoomed, cursor;

  const describe = (node) =>
    `${node.name}: ${counted(node.bytes, "byte")}, ${percent({ covered: node.bytes, total: root.bytes })}`;

  function addBox(node, left, width) {
    const style = `left: ${left * 100}%; width: ${width * 100}%; top: ${node.depth * FLAME_ROW_HEIGHT}px`;
    const classes = `.box.${node.kind}.${node.system ? "system" : ""}.${node.depth < zoomed.depth ? "above" : ""}`;
    // A box that appears under a resting mouse gets a `mouseenter` too, which would undo what the keys chose.
    const events = { onclick: () => zoom(node), onmousemove: () => (readout.textContent = describe(node)) };
    boxes.set(node, el(classes, { style, title: describe(node), ...events }, width > 0.015 && node.name));
  }

  function zoom(node) {
    zoomed = node;
    boxes.clear();
    for (let above = node.parent; above; above = above.parent) addBox(above, 0, 1);
    const pending = [[node, 0]];
    for (let [next, left] of pending) {
      addBox(next, left, next.bytes / node.bytes);
      for (const child of next.children.filter((child) => child.bytes / node.bytes >= FLAME_MIN_SHARE)) {
        pending.push([child, left]);
        left += child.bytes / node.bytes;
      }
    }
    replaceContent(graph, [...boxes.values()]);
    point(node);
  }

  /** Moves the keyboard's cursor, if there is a box to move it to. */
  function point(node) {
    if (!boxes.has(node)) return;
    boxes.get(cursor)?.classList.remove("cursor");
    cursor = node;
    boxes.get(node).classList.add("cursor");
    boxes.get(node).scrollIntoView({ block: "nearest" });
    readout.textContent = describe(node);
  }

  const sibling = (step) => cursor.parent?.children[cursor.parent.children.indexOf(cursor) + step];
  const actions = {
    ArrowUp: () => point(cursor.parent),
    ArrowDown: () => point(cursor.children[0]),
    ArrowLeft: () => point(sibling(-1)),
    ArrowRight: () => point(sibling(1)),
    Enter: () => zoom(cursor),
    Escape: () => zoom(root),
  };
  graph.addEventListener("keydown", (event) => boxes.size && dispatchKey(event, actions));

  const view = {
    element: el(
      ".view",
      graph,
      el(".status", readout, el("span", "Click or Enter zooms in · Esc zooms out · arrows move")),
    ),
    focus: () => graph.focus(),
    show: () => filters.attach(view),
    update() {
      root = new FlameNode("all", filters.sites, null, true);
      if (root.bytes) return zoom(root);
      boxes.clear();
      readout.textContent = "";
      replaceContent(graph, el("p.empty", "No bytes match these filters."));
    },
  };
  return view;
}
