// The latest refusal for each different fault.

import { element } from "./dom.js";
import { ago, number, timeOfDay } from "./format.js";
import { badge, code, empty, limited, naming, quiet, searchLink, section, table } from "./parts.js";

const statusBadge = (status) => badge(status >= 500 ? "error" : "warning", status);

/** Why a request was refused: what the producer was told, and what only the operator is. */
export const whyRefused = ({ detail, cause, address }) => [
  element("div", detail),
  cause && quiet(cause),
  address && quiet("sent to ", code(address)),
];

function why(row) {
  const { event, request_id: requestId } = row;
  const about = event && [" · event ", searchLink(event.id, code(event.id)), " ", naming([event.type], event.source)];
  return [whyRefused(row), quiet("request ", searchLink(requestId, code(requestId)), about)];
}

export function refusalsSection(status, view) {
  if (view.query && !status.refusal_count) return null;
  const columns = [
    ["Source", "name", (row) => [row.source ? searchLink(row.source) : "no source", quiet(row.producer && [searchLink(row.producer), " at "], row.client)]],
    ["Reason", "reason", (row) => [statusBadge(row.status), " ", row.reason]],
    ["Why", "wide", why],
    ["Count", "number", (row) => number(row.count)],
    ["Last", "number", (row) => [ago(row.time, status), quiet(timeOfDay(row.time))]],
  ];
  const list = { name: "refusals", rows: status.refusals, total: status.refusal_count, first: 6 };
  const keyOf = (row) => [row.source, row.producer, row.status, row.reason, row.address, row.event?.type, row.detail.replace(/\d+/g, "")].join(" ");
  const draw = (rows) => (rows.length ? element("div.card", table(columns, rows, keyOf)) : empty("No refusals."));
  return section("refusals", "Latest refusals", status.refusal_count > 0 && "one row for each different fault", limited(list, view, draw));
}
