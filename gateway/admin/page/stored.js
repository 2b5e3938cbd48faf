// What a lookup has found in history and among parked events, with the commands that send it again.

import { contents, legible } from "./contents.js";
import { element, keyed } from "./dom.js";
import { ago, counted, dateAndTime, duration, shellWord } from "./format.js";
import { badge, button, command, limited, quiet, searchLink, section } from "./parts.js";

const brokerOf = (label) => label.split(" (former ")[0];
const when = (moment, status) => [dateAndTime(moment), element("span.quiet", ` ${ago(moment, status)}`)];

/** The flags that select this event for this trigger, and no other's. */
function flags(event, trigger, lookup) {
  const isElsewhereToo = Object.entries(lookup.brokers).some(
    ([label, { triggers, removed }]) => brokerOf(label) !== brokerOf(event.broker) && [...triggers, ...removed].includes(trigger),
  );
  const isIdEnough = lookup.state === "done" && lookup.events.every((each) => each.source === event.source);
  const values = { trigger, broker: isElsewhereToo && brokerOf(event.broker), id: lookup.id, source: !isIdEnough && event.source };
  return Object.entries(values).filter(([, value]) => value).map(([name, value]) => `--${name} ${shellWord(value)}`).join(" ");
}

const line = (first, state, ...what) => element("li", element("div.when", first), element("div", state), element("div.what", what));

function parkedLines(event, status, view) {
  const isConfigured = view.lookup.brokers[brokerOf(event.broker)]?.triggers.includes(event.trigger);
  const replay = `gateway parked replay ${flags(event, event.trigger, view.lookup)}${isConfigured ? "" : " --to NAMESPACE/NAME"}`;
  const where = element("div", searchLink(event.trigger), element("span.quiet", ` · ${event.broker}`));
  return element("ol", line(when(event.parked_at, status), badge("error", "parked"), where, element("div", event.reason), command(replay, view)));
}

function historyLines(event, status, view) {
  const none = !event.triggers.length && element("div", "No trigger's filter matches it now.");
  const accepted = line(when(event.accepted_at, status), badge("good", "accepted"), element("div", "In the history of ", searchLink(event.broker)), none);
  const triggerLine = ({ name, state, detail }) =>
    line(null, badge("note", state), element("div", searchLink(name)), element("div", detail), command(`gateway events replay ${flags(event, name, view.lookup)}`, view));
  const list = { name: `triggers of ${event.key}`, rows: event.triggers, total: event.triggers.length, first: 3 };
  return limited(list, view, (rows) => element("ol", accepted, rows.map(triggerLine)));
}

function card(event, status, view) {
  const opening = view.lookup.opened.get(event.key);
  const shown = opening && (opening.event ? contents(opening.event) : element(opening.failure ? "p.callout.warning" : "p.quiet", opening.failure ?? "Reading…"));
  return keyed(event.key, element(
    "article.card.story",
    element("h3", "Event ", legible(event.id)),
    quiet(legible(event.type), " from ", legible(event.source)),
    (event.path === "parked" ? parkedLines : historyLines)(event, status, view),
    keyed("contents", element("div.contents", button(`${opening ? "Hide" : "Show"} attributes and data`, { "data-open": event.key }), shown)),
  ));
}

function progress({ place }) {
  if (!place) return "Searching…";
  if (place.path === "parked") return `Searching the parked events of ${place.broker}…`;
  return `Searching the history of ${place.broker}${place.reached ? `, back to ${dateAndTime(place.reached)}` : ""}…`;
}

function outcome({ state, events, failures, id, endedAt }) {
  const age = element("span.quiet", ` Searched ${duration((Date.now() - endedAt) / 1000)} ago`);
  if (state === "stopped") return "The search was stopped, so it may have missed some.";
  if (state === "cut short") return [`Only the first ${events.length} with this id are shown.`, age];
  if (events.length) return [`Found in ${counted(events.length, "place")}.`, age];
  return [failures.size ? "No event that could be read has the id " : "No event has the id ", legible(id), ". It must match exactly.", age];
}

/** Say how far back the search could look. */
function reach(status, view) {
  const row = ([broker, begins]) => element("li", searchLink(broker), begins ? [" has history since ", when(begins, status)] : " has no history.");
  const list = { name: "histories", rows: [...view.lookup.begins], total: view.lookup.begins.size, first: 5 };
  return list.total > 0 && element("div.reach", limited(list, view, (rows) => element("ul", rows.map(row))));
}

export function storedSection(status, view) {
  if (!view.query || !status.store_total) return null;
  const { lookup } = view;
  const bar = (text, ...action) => element("div.lookup", element("span", text), button(...action));
  const withTitle = (...content) => section("stored", "History and parked events", "", content);
  if (!lookup) {
    return withTitle(element("div.empty", bar("These have an event's data and its replay command, also after a restart.", "Search them for this id", { "data-lookup": "start" })));
  }
  const isSearching = lookup.state === "searching";
  const summary = element(
    "div.empty",
    isSearching ? bar([element("progress"), progress(lookup)], "Stop", { "data-lookup": "stop" }) : bar(outcome(lookup), "Search again", { "data-lookup": "start" }),
    [...lookup.failures].map((failure) => element("p.callout.warning", failure)),
    lookup.state === "done" && !lookup.events.length && reach(status, view),
  );
  return withTitle(keyed("summary", summary), lookup.events.map((event) => card(event, status, view)));
}
