// Draws status.json. Everything from it becomes a text node, and never markup.

const POLL_MILLISECONDS = 1000;
const STATE_COLOURS = { ready: "good", degraded: "warn", broken: "bad" };

const byId = (id) => document.getElementById(id);
const number = new Intl.NumberFormat("en", { maximumFractionDigits: 1 }).format;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

const badge = (colour, text) => element("span", `badge ${colour}`, text);
const quiet = (...children) => element("div", "quiet", ...children);

function duration(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([each]) => seconds >= 2 * each) ?? [1, "s"];
  return `${Math.max(Math.round(seconds / size), 0)} ${unit}`;
}

// Each column is [title, class, cell for a row].
function table(columns, rows, whenEmpty) {
  if (!rows.length) return element("div", "empty", whenEmpty);
  const head = element("tr", "", columns.map(([title, className]) => element("th", className, title)));
  const body = rows.map((row) => element("tr", "", columns.map(([, className, cell]) => element("td", className, cell(row)))));
  return element("div", "scroll", element("table", "", element("thead", "", head), element("tbody", "", body)));
}

// Each line is [colour, values, caption]. A null leaves a gap.
function chart(lines, unit, seconds) {
  const svgElement = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const peak = Math.max(...lines.flatMap(([, values]) => values));
  const svg = svgElement("svg");
  svg.setAttribute("viewBox", `0 0 ${lines[0][1].length - 1} 100`);
  svg.setAttribute("preserveAspectRatio", "none");
  for (const [colour, values] of lines.filter(([, each]) => each.some(Boolean)).reverse()) {
    const points = values.map((value, x) => {
      const starts = (values[x - 1] ?? null) === null;
      return value === null ? "" : `${starts ? "M" : "L"}${x} ${100 - (value / peak) * 92}${starts ? "h0" : ""}`;
    });
    const path = svgElement("path");
    path.setAttribute("class", colour);
    path.setAttribute("d", points.join(""));
    svg.append(path);
  }
  const captions = lines.map(([colour, values, caption]) => {
    const latest = values.at(-1);
    return element("span", latest ? colour : "quiet", element("b", "", latest === null ? "–" : number(latest)), caption);
  });
  const axis = [`last ${duration(seconds)}`, peak ? `peak ${number(peak)}${unit}` : ""].map((text) => element("span", "", text));
  return element("figure", "", element("figcaption", "", captions), svg, element("div", "axis quiet", axis));
}

function quotaCell({ quota }) {
  if (!quota) return "";
  const meter = Object.assign(element("meter"), { max: quota.size, low: quota.size * 0.8, high: quota.size - 0.5, optimum: 0 });
  meter.value = quota.size - quota.left;
  return [meter, `${number(meter.value)} of ${number(quota.size)}`, element("span", "quiet", ` resets in ${duration(quota.resets_in)}`)];
}

function sourceCard(source, status) {
  const { accepted, refused, mean_ms: mean, longest_ms: longest } = source.activity;
  const seconds = accepted.length * status.step_seconds;
  const title = element(
    "h3", "", `${source.name} `, badge(STATE_COLOURS[source.state], source.state),
    source.internal ? badge("quiet", "internal") : source.open && badge("warn", "open"),
  );
  const facts = element(
    "div", "", title, source.url && element("p", "", element("code", "", source.url)),
    source.sink && quiet("to ", element("code", "", source.sink), source.limit && `, at most ${number(source.limit)}/s`),
    source.problem && element("p", STATE_COLOURS[source.state], source.problem),
  );
  const producers = [
    ["Producer", "", (producer) => producer.name],
    ["Requests / events taken", "", (producer) => `${number(producer.requests)} / ${number(producer.events)}`],
    ["Last login", "", ({ last_login: at }) => (at ? `${duration(status.time - at)} ago` : element("span", "quiet", "none here"))],
    ["Own limit", "", (producer) => producer.limit && `${number(producer.limit)}/s`],
    ["Quota", "quota", quotaCell],
  ];
  return element(
    "article", "source", facts,
    chart([["good", accepted, "/s accepted"], ["bad", refused, "/s refused"]], "/s", seconds),
    chart([["time", mean, " ms mean"], ["quiet", longest, " ms longest"]], " ms", seconds),
    source.producers.length > 0 && table(producers, source.producers),
  );
}

function refusalTable(status) {
  const about = ({ event }) => event && quiet("event ", element("code", "", `${event.type} ${event.id} from ${event.source}`));
  const columns = [
    ["Last", "", (row) => [new Date(row.time * 1000).toLocaleTimeString("en-GB"), quiet(`${duration(status.time - row.time)} ago`)]],
    ["Count", "number", (row) => number(row.count)],
    ["Source", "", (row) => row.source || element("span", "quiet", "none")],
    ["Producer", "", (row) => [row.producer ?? element("span", "quiet", "unknown"), quiet(row.client)]],
    ["Reason", "", (row) => [badge(row.status >= 500 ? "bad" : "warn", row.status), row.reason]],
    ["Why", "wide", (row) => [row.detail, row.cause && quiet(row.cause), about(row)]],
  ];
  return table(columns, status.refusals, "No refusals.");
}

function triggerState(row) {
  if (row.removed) return badge("warn", "removed");
  if (row.backed_up) return badge("bad", "backed up");
  if (row.cannot_read) return badge("bad", "cannot read");
  if (row.cannot_park) return badge("bad", "cannot park");
  if (!row.ready) return badge("warn", "paused");
  return row.failure ? badge("bad", "failing") : badge("good", "ready");
}

function triggerTable(status) {
  const problems = (row) =>
    [row.cannot_read, row.cannot_park, row.failure].filter(Boolean).map((text) => element("div", "bad", text));
  const columns = [
    ["Trigger", "", (row) => [row.name, quiet(row.broker)]],
    ["State", "", triggerState],
    ["Backlog", "number", (row) => number(row.backlog)],
    ["Oldest", "number", (row) => row.oldest && duration(status.time - row.oldest)],
    ["Parked", "number", (row) => element("span", row.parked ? "bad" : "", number(row.parked))],
    ["Subscriber", "wide", (row) => [element("div", "", element("code", "", row.subscriber)), ...problems(row)]],
  ];
  return table(columns, status.triggers, "No trigger matches.");
}

function showAlerts(alerts) {
  const texts = alerts.join("\n");
  // A screen reader speaks this region whenever it is replaced.
  if (byId("alerts").dataset.texts !== texts) {
    byId("alerts").dataset.texts = texts;
    byId("alerts").replaceChildren(...alerts.map((text) => element("div", "alert bad", text)));
  }
}

function draw(status) {
  const shown = (rows, count) => (rows.length < count ? `${rows.length} of ${number(count)}; search for the others` : "");
  const scrolled = byId("refusals").firstElementChild?.scrollTop ?? 0;
  byId("instance").textContent = `${status.instance} · ${status.version} · up ${duration(status.time - status.started)} · this instance only`;
  showAlerts([...status.alerts, ...status.stores_down.map((store) => `The store of ${store.broker} is down: ${store.problem}`)]);
  byId("source-count").textContent = shown(status.sources, status.source_count);
  const cards = status.sources.map((source) => sourceCard(source, status));
  byId("sources").replaceChildren(...(cards.length ? cards : [element("div", "empty", "No source matches.")]));
  byId("refusals").replaceChildren(refusalTable(status));
  byId("refusals").firstElementChild.scrollTop = scrolled;
  byId("trigger-section").hidden = !status.trigger_count;
  byId("trigger-count").textContent = shown(status.triggers, status.trigger_count);
  byId("triggers").replaceChildren(triggerTable(status));
}

async function refresh() {
  const query = byId("search").value;
  try {
    const answer = await fetch(`status.json?q=${encodeURIComponent(query)}`, { signal: AbortSignal.timeout(5000) });
    const status = await answer.json();
    if (query === byId("search").value) draw(status);
    document.body.classList.remove("stale");
  } catch {
    document.body.classList.add("stale");
    showAlerts(["The instance does not answer, so what is shown is old. Is the port still forwarded?"]);
  }
}

async function poll() {
  // Drawing anew would clear text that someone is selecting.
  const isHeld = byId("pause").ariaPressed === "true" || document.hidden || getSelection().type === "Range";
  if (!isHeld) await refresh();
  setTimeout(poll, POLL_MILLISECONDS);
}

byId("search").value = new URLSearchParams(location.search).get("q") ?? "";
byId("search").addEventListener("input", ({ target }) => {
  history.replaceState(null, "", target.value ? `?q=${encodeURIComponent(target.value)}` : location.pathname);
  refresh();
});
byId("pause").addEventListener("click", ({ target }) => {
  target.ariaPressed = String(target.ariaPressed !== "true");
  target.textContent = target.ariaPressed === "true" ? "Paused" : "Pause";
});
refresh().then(poll);
