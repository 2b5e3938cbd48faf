// Polls status.json, draws the sections, and handles the search and the buttons.

import { counterpart, patchChildren } from "./dom.js";
import { eventsSection, searchNamesAnEvent } from "./events.js";
import { drawHeader } from "./header.js";
import { Lookup } from "./lookup.js";
import { problemsSection } from "./problems.js";
import { refusalsSection } from "./refusals.js";
import { schedulesSection } from "./schedules.js";
import { sourcesSection } from "./sources.js";
import { storedSection } from "./stored.js";
import { triggersSection } from "./triggers.js";

const POLL_MILLISECONDS = 1000;
const TIMEOUT_MILLISECONDS = 10_000;
const TYPING_MILLISECONDS = 150;
const PAUSE_BEFORE_A_LOOKUP_MILLISECONDS = 600;

const main = document.querySelector("main");
const search = document.getElementById("search");
const pause = document.getElementById("pause");
/** What the operator has chosen. `query` is the search that the figures on the screen belong to. */
const view = { query: "", expanded: new Set(), copied: null, lookup: null };
const state = { status: null, receivedAt: 0, failure: null, isPaused: false, held: null };
/** For each section, when the figures that it shows were received. */
const figuresFrom = new WeakMap();
let latestRequest = null;
let typing = null;

function sectionsOf(status) {
  const resources = [problemsSection, sourcesSection, triggersSection, schedulesSection, refusalsSection];
  const first = searchNamesAnEvent(status, view) ? [eventsSection, storedSection] : view.lookup ? [storedSection] : [];
  const inOrder = [...new Set([...first, ...resources, eventsSection, storedSection])];
  return inOrder.map((section) => section(status, view)).filter(Boolean);
}

/** Whether redrawing a section as `wanted` would change selected text, or take away the row that has the focus. */
function isInUse(section, wanted) {
  const range = getSelection().isCollapsed ? null : getSelection().getRangeAt(0);
  if (!range?.intersectsNode(section)) return Boolean(section.querySelector(".fleeting:focus-within"));
  const selected = range.commonAncestorContainer;
  // A click selects a command. It has to go once the operator has run it.
  if ([...section.querySelectorAll(".command")].some((each) => each.contains(selected))) return false;
  return !section.contains(selected) || !selected.isEqualNode(counterpart(selected, section, wanted) ?? null);
}

/** A poll leaves the sections that are in use as they are. What the operator asks for is always drawn. */
function draw({ isAskedFor }) {
  if (state.status) {
    const wanted = sectionsOf(state.status);
    const held = [...main.children].filter((section) => !isAskedFor && isInUse(section, wanted.find(({ id }) => id === section.id)));
    patchChildren(main, wanted, held);
    for (const section of main.children) {
      section.classList.toggle("held", held.includes(section));
      if (!held.includes(section)) figuresFrom.set(section, state.receivedAt);
    }
    const title = held.length > 1 ? "selection" : held[0]?.ariaLabel;
    state.held = title && { title, since: Math.min(...held.map((section) => figuresFrom.get(section))) };
  }
  drawHeader(state);
}

/** Search the stores for the text, in place of any earlier lookup. */
function lookUp(pauseMilliseconds) {
  view.lookup?.stop();
  view.lookup = new Lookup(view.query, pauseMilliseconds, () => draw({ isAskedFor: false }));
}

/** A lookup is costly, so it begins unasked only for text that matches nothing here, or only parts of other ids. */
function beginSearch(status) {
  view.lookup?.stop();
  view.lookup = null;
  const isInAnId = ({ id }) => id?.toLowerCase().includes(view.query.toLowerCase());
  const isInTheTrail = searchNamesAnEvent(status, view) || !(status.events ?? []).every(isInAnId);
  const isAResources = ["problem", "source", "trigger", "schedule"].some((kind) => status[`${kind}_count`]);
  if (view.query && status.store_total && !isInTheTrail && !isAResources) lookUp(PAUSE_BEFORE_A_LOOKUP_MILLISECONDS);
}

async function refresh() {
  const query = search.value.trim();
  const request = (latestRequest = {});
  let status = null;
  let failure = null;
  try {
    const response = await fetch(`status.json?${new URLSearchParams({ q: query })}`, { signal: AbortSignal.timeout(TIMEOUT_MILLISECONDS) });
    if (response.ok) status = await response.json();
    else failure = `The instance responds with ${response.status}. Its log may say why.`;
  } catch {
    failure = "The instance does not answer. Does it run, and is the port still forwarded?";
  }
  if (request !== latestRequest) return;
  state.failure = failure;
  if (!status) return drawHeader(state);
  const isNewSearch = query !== view.query;
  Object.assign(state, { status, receivedAt: Date.now() });
  view.query = query;
  if (isNewSearch) beginSearch(status);
  draw({ isAskedFor: isNewSearch });
  if (isNewSearch) scrollTo(0, 0);
}

async function poll() {
  try {
    if (!state.isPaused && !(document.hidden && state.status)) await refresh();
  } finally {
    setTimeout(poll, POLL_MILLISECONDS);
  }
}

const queryIn = (url) => new URL(url).searchParams.get("q") ?? "";
const urlFor = (query) => (query ? `?${new URLSearchParams({ q: query })}` : location.pathname);

function follow(link) {
  search.value = queryIn(link.href);
  if (search.value !== queryIn(location)) history.pushState(null, "", urlFor(search.value));
  link.blur();
  scrollTo(0, 0);
  refresh();
}

async function copy(text) {
  await navigator.clipboard.writeText(text);
  view.copied = text;
  draw({ isAskedFor: true });
}

function toggle(name) {
  if (!view.expanded.delete(name)) view.expanded.add(name);
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='?q=']");
  const { copy: text, toggle: name, lookup: action, open: key } = event.target.dataset;
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    follow(link);
  }
  if (text) copy(text);
  if (name) toggle(name);
  if (action === "start") lookUp(0);
  if (action === "stop") view.lookup.stop();
  if (key) view.lookup.toggle(key);
  if (name || action || key) draw({ isAskedFor: true });
  if (action === "start") document.getElementById("stored").scrollIntoView({ block: "nearest" });
});
search.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(() => {
    history.replaceState(null, "", urlFor(search.value));
    refresh();
  }, TYPING_MILLISECONDS);
});
addEventListener("popstate", () => {
  search.value = queryIn(location);
  refresh();
});
pause.addEventListener("click", () => {
  state.isPaused = !state.isPaused;
  pause.ariaPressed = String(state.isPaused);
  latestRequest = null;
  drawHeader(state);
});

search.value = queryIn(location);
// The age has a timer of its own, so that it goes on while a request hangs.
setInterval(() => drawHeader(state), POLL_MILLISECONDS / 2);
poll();
