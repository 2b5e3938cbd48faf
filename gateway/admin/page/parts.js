// The pieces that several sections are made of.

import { element, keyed, withAttributes } from "./dom.js";
import { ago, number } from "./format.js";

const DEFAULT_ADMIN_PORT = "9464";

export const badge = (tone, text) => element(`span.badge.${tone}`, text);
export const stateBadge = ({ severity, state }) => badge(severity ?? "good", state);
export const code = (text) => element("code", text);
export const quiet = (...children) => element("div.quiet", children);
export const empty = (...children) => element("p.empty", children);
export const count = (value, tone) => element(value ? `span.${tone ?? "plain"}` : "span.zero", number(value));

/** A link that narrows the page to this text. */
export const searchLink = (text, label = text) =>
  withAttributes(element("a", label), { href: `?q=${encodeURIComponent(text.toWellFormed())}` });

/** An event's types and source. A request that was refused early may have told only one of them, or neither. */
export const naming = (types, source) => [types.filter(Boolean).map((type, index) => [index > 0 && ", ", code(type)]), source && [" from ", code(source)]];

export const button = (label, attributes) => withAttributes(element("button", label), { type: "button", ...attributes });

/** A command to copy. Its terminal reaches the instance on the same port as this browser does. */
export function command(text, view) {
  const port = location.port || "80";
  const line = port === DEFAULT_ADMIN_PORT ? text : `${text} --admin-port ${port}`;
  return element("div.command", code(line), button(view.copied === line ? "Copied" : "Copy", { "data-copy": line }));
}

/** A problem's cause and fix, with the age of the evidence. */
export function explanation(problem, status, view) {
  const facts = [problem.reason, problem.time && ago(problem.time, status)].filter(Boolean).join(" · ");
  return element(
    "div.explanation",
    element("p", problem.message, facts && [" ", element("span.quiet", facts)]),
    problem.command && command(problem.command, view),
  );
}

export const explanations = (resource, status, view) =>
  resource.problems.map((problem) => element(`div.callout.${problem.severity}`, explanation(problem, status, view)));

/**
 * A table whose rows become blocks on a narrow screen. Each column is [title, classes, cell for a row].
 * `below` may give what a row has under it, across all columns.
 */
export function table(columns, rows, keyOf, below = () => []) {
  const cell = (tag, classes, ...children) => element([tag, ...classes.split(" ").filter(Boolean)].join("."), children);
  const head = element("tr", columns.map(([title, classes]) => cell("th", classes, title)));
  const bodies = rows.map((row) => {
    const cells = columns.map(([title, classes, content]) => withAttributes(cell("td", classes, content(row)), { "data-title": title }));
    const more = below(row);
    const under = more.length > 0 && element("tr", withAttributes(element("td.below", more), { colspan: columns.length }));
    return keyed(keyOf(row), element("tbody", element("tr", cells), under));
  });
  return element("table", element("thead", head), bodies);
}

/** Draw the first few of `rows`, or all on request, and say how many of the `total` are not shown. */
export function limited({ name, rows, total, first }, view, draw) {
  const isExpanded = view.expanded.has(name);
  const shown = isExpanded ? rows : rows.slice(0, first);
  const hidden = total - shown.length;
  const canToggle = rows.length > first;
  const advice = shown.length === rows.length ? " Search to find them." : "";
  const footer = element(
    "p.more",
    hidden > 0 && element("span", `${number(hidden)} more not shown.${advice}`),
    canToggle && button(isExpanded ? "Show fewer" : `Show ${number(rows.length - first)} more`, { "data-toggle": name }),
  );
  return [draw(shown), (hidden > 0 || canToggle) && keyed("more", footer)];
}

export function section(id, title, note, ...content) {
  const heading = element("h2", title, note && [" ", element("span.quiet", note)]);
  return keyed(id, withAttributes(element("section", heading, content), { id, "aria-label": title }));
}
