// Searches the stores for one event id: first the parked events, and then history.
// That can take seconds, so it is done once and a step at a time, apart from the polls.

const MOST_FOUND = 20;
const STEP_TIMEOUT_MILLISECONDS = 60_000;

async function get(path, query, signal) {
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, {
    signal: AbortSignal.any([signal, AbortSignal.timeout(STEP_TIMEOUT_MILLISECONDS)]),
  }).catch(() => Promise.reject(new Error("The instance does not answer.")));
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** Yield each step of a route. Each event in it has the `query` that finds it again, and a `key` to know it by. */
async function* steps(path, query, signal) {
  while (query) {
    const step = await get(path, query, signal);
    const seen = new Map();
    const events = step.events.map((event) => {
      // A batch can hold one event twice.
      const key = [path, query.broker, event.entry ?? event.accepted_at, event.source].join(" ");
      seen.set(key, (seen.get(key) ?? 0) + 1);
      return { ...event, path, query, broker: query.broker, key: `${key} ${seen.get(key)}` };
    });
    yield { ...step, events };
    query = step.next !== null && { ...query, after: step.next };
  }
}

export class Lookup {
  /** "searching", "stopped", "cut short" or "done". */
  state = "searching";
  /** The triggers of each broker and former store, by its label. */
  brokers = {};
  /** The broker and the route that are being read, and the time that has been reached there. */
  place = null;
  events = [];
  /** For each broker, when its history begins. Null if it has none. */
  begins = new Map();
  failures = new Set();
  /** For each event that the operator has opened, by key: nothing yet, its `event` with the data, or a `failure`. */
  opened = new Map();
  endedAt = null;
  #search = new AbortController();
  #onChange;

  /** Begin after a pause, so that a lookup which is stopped by the next keystroke costs nothing. */
  constructor(id, pauseMilliseconds, onChange) {
    this.id = id;
    this.#onChange = onChange;
    setTimeout(() => this.#run(), pauseMilliseconds);
  }

  stop(state = "stopped") {
    if (this.state === "searching") Object.assign(this, { state, endedAt: Date.now() });
    this.#search.abort();
  }

  async #run() {
    await this.#attempt("The brokers could not be listed.", async () => {
      this.brokers = await get("names", {}, this.#search.signal);
    });
    const labels = Object.keys(this.brokers);
    for (const broker of labels) await this.#read("parked", { broker });
    for (const broker of labels.filter((each) => !this.brokers[each].is_former)) await this.#read("history", { broker, newest_first: 1 });
    this.stop("done");
    this.#onChange();
  }

  #read(path, query) {
    return this.#attempt(`${query.broker} could not be searched.`, async () => {
      this.place = { path, broker: query.broker };
      this.#onChange();
      for await (const step of steps(path, { ...query, id: this.id }, this.#search.signal)) {
        if ("begins" in step) this.begins.set(query.broker, step.begins);
        this.place.reached = step.reached;
        this.events.push(...step.events);
        if (this.events.splice(MOST_FOUND).length) this.stop("cut short");
        this.#onChange();
      }
    });
  }

  /** One store that fails must not hide the events of the others. */
  async #attempt(what, work) {
    try {
      if (this.state === "searching") await work();
    } catch (error) {
      if (this.state === "searching") this.failures.add(`${what} ${error.message}`);
    }
  }

  /** Fetch the data of an event that was found, or forget it again. */
  async toggle(key) {
    if (this.opened.delete(key)) return;
    const opening = {};
    this.opened.set(key, opening);
    const { path, query } = this.events.find((event) => event.key === key);
    try {
      for await (const step of steps(path, { ...query, data: 1 }, new AbortController().signal)) {
        opening.event = step.events.find((event) => event.key === key);
        if (opening.event || this.opened.get(key) !== opening) break;
      }
      if (!opening.event) opening.failure = "It is no longer in the store.";
    } catch (error) {
      opening.failure = error.message;
    }
    this.#onChange();
  }
}
