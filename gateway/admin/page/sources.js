// A card for each source, and for each broker or channel.

import { chart } from "./chart.js";
import { element, keyed } from "./dom.js";
import { counted, number } from "./format.js";
import { badge, code, empty, explanations, limited, quiet, searchLink, section, stateBadge } from "./parts.js";
import { producerTable } from "./producers.js";

function totals({ stored, requests, refused, events }) {
  const taken = stored ? `${counted(stored.events, "event")} stored` : `${counted(events, "event")} taken`;
  if (stored && !requests) return taken;
  return `${taken} · ${counted(requests, "request")}${stored ? " to its address" : ""} · ${number(refused)} refused`;
}

function charts({ stored, activity }, { step_seconds: step }) {
  const { accepted, refused, mean_ms: mean, longest_ms: longest } = activity;
  const hasRequests = accepted.some(Boolean) || refused.some(Boolean);
  const requests = hasRequests && chart([["good", accepted, "/s accepted"], ["error", refused, "/s refused"]], "/s", step);
  const figures = stored
    ? [stored.per_second.some(Boolean) && chart([["good", stored.per_second, "/s stored"]], "/s", step), requests]
    : [requests, hasRequests && chart([["time", mean, " ms mean"], ["zero", longest, " ms longest"]], " ms", step)];
  return element("div.charts", figures.some(Boolean) ? figures : element("p.quiet.idle", "No recent traffic to chart"));
}

function card(source, status, view) {
  const title = element(
    "h3", searchLink(source.name), stateBadge(source),
    source.open && !source.stored && badge("note", "open"), source.internal && badge("note", "internal"),
  );
  const forwarding = source.sink && source.sink !== source.name && ["to ", code(source.sink)];
  const facts = element(
    "div.facts", title,
    source.url && element("div", code(source.url)),
    forwarding && quiet(forwarding, source.limit && `, at most ${number(source.limit)}/s`),
    element("div.quiet.totals", totals(source)),
  );
  const producers = source.producers.length > 0 && keyed("producers", producerTable(source, status, view));
  return keyed(source.name, element("article.card.source", facts, charts(source, status), explanations(source, status, view), producers));
}

export function sourcesSection(status, view) {
  if (view.query && !status.source_count) return null;
  const list = { name: "sources", rows: status.sources, total: status.source_count, first: 6 };
  const draw = (rows) => (rows.length ? element("div.cards", rows.map((source) => card(source, status, view))) : empty("This instance has none."));
  return section("sources", "Sources and brokers", number(status.source_count), limited(list, view, draw));
}
