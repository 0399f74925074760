// Elements are built here and nowhere parsed from a string, so users' names can only ever be text.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "mode") element.style.setProperty("--mode", `var(--mode-${value % 10})`);
    else element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// Replaces an element's content if it differs, keeping the keyboard's focus on the same link.
export function show(id, ...children) {
  const element = document.getElementById(id);
  const fresh = fill(element.cloneNode(false), {}, children);
  if (fresh.isEqualNode(element)) return;
  const focused = element.contains(document.activeElement) && document.activeElement.href;
  element.replaceChildren(...fresh.childNodes);
  [...element.querySelectorAll("a")].find((link) => link.href === focused)?.focus({ preventScroll: true });
}

export function chip(level, text = level) {
  return html("span", { class: `chip ${level}` }, text);
}

// From the most urgent to the least, each with its colour.
export const CONDITIONS = { critical: "critical", abnormal: "critical", degrading: "warning", unknown: "unknown", healthy: "ok" };

// The condition, then the forecast or the mode if that is what makes the machine urgent.
export function urgencyChips({ condition, mode, urgency, due }) {
  if (condition === null && mode === null) return chip("unknown", "no readings");
  const own = condition !== null && chip(CONDITIONS[condition], condition);
  if (urgency === "ok") return own || chip(urgency);
  if (CONDITIONS[condition] === urgency || (condition === "unknown" && urgency === "warning")) return own;
  const cause = due !== urgency ? "bad mode" : due === "critical" ? "due now" : "due soon";
  // Green beside a warning would send two messages.
  return [condition !== "healthy" && own, chip(urgency, cause)];
}

// Modes are numbered as `modewatch train` prints them, since long names often begin alike.
export function modeName(name, model) {
  if (name === null) return html("span", { class: "muted" }, "no readings");
  const mode = model.modes.findIndex((each) => each.name === name);
  return html("span", { title: name }, mode >= 0 && html("i", { class: "swatch", mode }, mode + 1), name);
}

export function table(headings, rows) {
  const cells = headings.map(([text, kind = ""]) => html("th", { class: kind, scope: "col" }, text));
  return html("table", {}, html("thead", {}, html("tr", {}, cells)), html("tbody", {}, rows));
}

// A table row that selects something. The first cell holds the link, for the keyboard.
export function linkRow(selection, current, name, ...cells) {
  const href = `#${new URLSearchParams(selection)}`;
  const first = html("td", { title: name }, html("a", { href }, name));
  return html("tr", { "data-link": href, "aria-current": current }, first, cells);
}
