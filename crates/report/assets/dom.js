// Making elements. Strings always become text nodes, never markup, which is what keeps a target's names harmless.

/** `el("a.quiet", {href}, "text", child)`. Attributes that start with `on` are listeners; false and null are skipped. */
function el(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElement(tag || "div"), classes, content);
}

function svg(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, content);
}

function fill(element, classes, content) {
  element.classList.add(...classes.filter(Boolean));
  for (const item of content.flat(Infinity).filter(isPresent)) {
    if (item.constructor !== Object) {
      element.append(item);
      continue;
    }
    for (const [name, value] of Object.entries(item).filter(([, value]) => isPresent(value))) {
      if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
      else element.setAttribute(name, value);
    }
  }
  return element;
}

function isPresent(value) {
  return value !== null && value !== undefined && value !== false;
}

function replaceContent(element, ...content) {
  element.replaceChildren();
  fill(element, [], content);
}

/** Runs the action for a key that was pressed on its own, and keeps the browser from acting on it too. */
function dispatchKey(event, actions) {
  if (event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(actions, event.key)) return;
  event.preventDefault();
  event.stopPropagation();
  actions[event.key](event);
}

function isTyping(event) {
  return event.target.matches("input[type=search], select");
}

/** Calls `onChange` with the lower-case text as it is typed. Enter and the down arrow call `onLeave`. */
function searchBox(label, onChange, onLeave) {
  const box = el("input", { type: "search", placeholder: `${label}  ( / )`, "aria-label": label, spellcheck: "false" });
  box.addEventListener("input", () => onChange(box.value.trim().toLowerCase()));
  box.addEventListener("keydown", (event) => dispatchKey(event, { Enter: onLeave, ArrowDown: onLeave }));
  return box;
}

/** `options` are pairs of a value and its label. */
function menu(label, options, onChange) {
  const items = options.map(([value, text]) => el("option", { value }, text));
  return el("select", { "aria-label": label, onchange: (event) => onChange(event.target.value) }, items);
}

function checkbox(label, checked, onChange) {
  const box = el("input", { type: "checkbox", checked, onchange: () => onChange(box.checked) });
  return el("label.chip", box, label);
}

/** Text that is cut at the edge of its cell, with all of it as a tip. */
function clipped(selector, text) {
  return el(`${selector}.clipped`, { title: text }, text);
}

/** As `clipped`, but cut at its start, since the end of a path says most. */
function clippedPath(selector, path) {
  return el(`${selector}.clipped`, { title: path, dir: "rtl" }, el("span", { dir: "ltr" }, path));
}
