// The summary with which the page opens: all that is wrong, across every kind of resource.

import { element, keyed } from "./dom.js";
import { counted } from "./format.js";
import { empty, explanation, limited, searchLink, section, stateBadge } from "./parts.js";

/** Return the tone and the words that sum up the whole instance, whatever the search is. */
export function verdictOf({ problem_totals: { error, warning } }) {
  const parts = [error && counted(error, "problem"), warning && counted(warning, "warning")].filter(Boolean);
  return parts.length ? [error ? "error" : "warning", parts.join(", ")] : ["good", "No problems"];
}

function row(problem, status, view) {
  const subject = element("div.subject", problem.name ? searchLink(problem.name) : "This instance", problem.name && element("div.quiet", problem.kind));
  const key = [problem.kind, problem.name, problem.state, problem.reason].join(" ");
  return keyed(key, element("li.problem", element("div", stateBadge(problem)), subject, explanation(problem, status, view)));
}

const allIsWell = () =>
  element("p.card.well", element("b.good", "Nothing is known to be wrong."), " Every resource is Ready, and nothing is failing on this instance.");

export function problemsSection(status, view) {
  if (!status.problem_count && !view.query) return section("problems", "Needs attention", "", allIsWell());
  if (!status.problem_count) {
    const mayBeStored = view.lookup && (view.lookup.state !== "done" || view.lookup.events.length > 0);
    const hasMatch = mayBeStored || ["source", "trigger", "schedule", "refusal", "event"].some((kind) => status[`${kind}_count`]);
    return !hasMatch && section("problems", "Nothing matches", "", empty("No problem, resource or refusal on this instance has that text."));
  }
  const list = { name: "problems", rows: status.problems, total: status.problem_count, first: 8 };
  const draw = (rows) => element("ul.card", rows.map((problem) => row(problem, status, view)));
  return section("problems", "Needs attention", "", limited(list, view, draw));
}
