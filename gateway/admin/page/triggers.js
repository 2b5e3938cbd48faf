// The triggers and subscriptions: how far behind each is, what became of its events, and why.

import { element } from "./dom.js";
import { duration, number } from "./format.js";
import { code, count, explanations, limited, quiet, searchLink, section, stateBadge, table } from "./parts.js";

export function triggersSection(status, view) {
  if (!status.trigger_count) return null;
  const columns = [
    ["Trigger", "name", (row) => [searchLink(row.name), quiet(row.kind === "Subscription" && "Subscription of ", row.broker)]],
    ["State", "state", stateBadge],
    ["Subscriber", "wide", (row) => row.subscriber && code(row.subscriber)],
    ["Delivered", "number", (row) => count(row.delivered)],
    ["Backlog", "number", (row) => [
      count(row.backlog),
      row.oldest && quiet(`oldest ${duration(status.time - row.oldest)}`),
      row.dropped ? quiet(`${number(row.dropped)} dropped`) : null,
    ]],
    ["Dead letters", "number", (row) => count(row.dead_lettered, "warning")],
    ["Parked", "number", (row) => count(row.parked, "warning")],
  ];
  const list = { name: "triggers", rows: status.triggers, total: status.trigger_count, first: 8 };
  const below = (row) => explanations(row, status, view);
  const draw = (rows) => element("div.card", table(columns, rows, (row) => `${row.broker} ${row.name}`, below));
  return section("triggers", "Triggers", number(status.trigger_count), limited(list, view, draw));
}
