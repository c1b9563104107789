// Choosing sites by kind, allocator, process and text. The leak table and the flame graph share one choice.

const siteFilters = remembered(() => new SiteFilters(report.leaks));

class SiteFilters {
  constructor(leaks) {
    this.leaks = leaks;
    this.element = el(".toolbar");
    // What is reachable would bury the leaks, so it starts out shown only if there are none.
    const hasSuspects = leaks.sites.some((site) => leaks.suspect_kinds.includes(site.kind));
    this.reset(hasSuspects ? leaks.suspect_kinds : Object.keys(KINDS));
  }

  reset(kinds) {
    Object.assign(this, { kinds: new Set(kinds), allocator: "", process: "", text: "" });
    const set = (name) => (value) => {
      this[name] = value;
      this.apply();
    };
    const [allocators, processes] = [this.allocatorOptions(), this.processOptions()];
    replaceContent(
      this.element,
      searchBox("Search stacks", set("text"), () => this.view.focus()),
      Object.keys(KINDS).map((kind) => this.kindChip(kind)),
      allocators.length > 1 && menu("Allocator", [["", "All allocators"], ...allocators], set("allocator")),
      processes.length > 1 && menu("Process", [["", "All processes"], ...processes], set("process")),
    );
    this.apply();
  }

  /** Moves the controls into a view, whose `update()` is called whenever `sites` is new to it. */
  attach(view) {
    this.view = view;
    view.element.prepend(this.element);
    this.notify();
  }

  apply() {
    const matches = stackSearch(this.text);
    this.sites = this.leaks.sites.filter(
      (site) =>
        this.kinds.has(site.kind) &&
        (!this.allocator || this.allocator === `family ${site.family}` || this.allocator === site.stack.allocator) &&
        (!this.process || this.process === site.process) &&
        matches(site),
    );
    this.notify();
  }

  notify() {
    if (!this.view || this.view.shownSites === this.sites) return;
    this.view.shownSites = this.sites;
    this.view.update();
  }

  kindChip(kind) {
    const bytes = sum(this.leaks.sites, (site) => (site.kind === kind ? site.bytes : 0));
    const label = [kindBadge(kind), el("span.quiet", { title: counted(bytes, "byte") }, roughBytes(bytes))];
    return checkbox(label, this.kinds.has(kind), (isOn) => {
      if (isOn) this.kinds.add(kind);
      else this.kinds.delete(kind);
      this.apply();
    });
  }

  allocatorOptions() {
    const distinct = (valueOf) => [...new Set(this.leaks.sites.map(valueOf))].filter(Boolean).sort();
    const families = distinct((site) => `family ${site.family}`);
    return [...(families.length > 1 ? families : []), ...distinct((site) => site.stack.allocator)].map((name) => [
      name,
      name,
    ]);
  }

  processOptions() {
    const programs = new Map(this.leaks.processes.map((process) => [process.id, process.program]));
    return [...new Set(this.leaks.sites.map((site) => site.process))].map((id) => [
      id,
      `${id} ${programs.get(id) ?? ""}`,
    ]);
  }
}
