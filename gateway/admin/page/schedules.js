// The scheduled sources, such as PingSource.

import { element } from "./dom.js";
import { ago, number } from "./format.js";
import { code, count, explanations, limited, quiet, searchLink, section, stateBadge, table } from "./parts.js";

export function schedulesSection(status, view) {
  if (!status.schedule_count) return null;
  const columns = [
    ["Schedule", "name", (row) => [searchLink(row.name), quiet(code(row.schedule), row.timezone && ` ${row.timezone}`)]],
    ["State", "state", stateBadge],
    ["Sink", "wide", (row) => code(row.sink)],
    ["Last sent", "number", (row) => (row.last_sent ? ago(row.last_sent, status) : element("span.zero", "not yet"))],
    ["Sent", "number", (row) => count(row.sent)],
    ["Dropped", "number", (row) => count(row.dropped, "warning")],
  ];
  const list = { name: "schedules", rows: status.schedules, total: status.schedule_count, first: 5 };
  const below = (row) => explanations(row, status, view);
  const draw = (rows) => element("div.card", table(columns, rows, (row) => row.name, below));
  const note = number(status.schedule_count) + (status.sends_schedules ? "" : " · only the leading replica sends them, and this one does not lead");
  return section("schedules", "Schedules", note, limited(list, view, draw));
}
