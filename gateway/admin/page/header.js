// The bar that stays in view: the verdict, the age of the figures, and the banners.

import { element, patchChildren } from "./dom.js";
import { duration, number } from "./format.js";
import { searchLink } from "./parts.js";
import { verdictOf } from "./problems.js";

// A poll takes a second, and a busy instance may take a few more.
const OLD_SECONDS = 10;

const show = (id, ...nodes) => patchChildren(document.getElementById(id), [...element("div", nodes).childNodes]);

function alertBanner(status) {
  const alerts = [...status.alerts, ...status.stores_down.map((store) => `The store of ${store.broker} is down: ${store.problem}`)];
  const more = alerts.length > 1 ? `${number(alerts.length - 1)} more` : "Details";
  return alerts.length > 0 && element("div.banner.warning", element("span.clipped", alerts[0]), searchLink("", more));
}

/** `held` names the sections that are not being redrawn, and gives the time of their figures. */
export function drawHeader({ status, receivedAt, failure, isPaused, held }) {
  const ageOf = (moment) => (Date.now() - moment) / 1000;
  const isOld = Boolean(status) && (Boolean(failure) || ageOf(receivedAt) > OLD_SECONDS);
  const [tone, verdict] = status && !isOld ? verdictOf(status) : ["note", status || failure ? "Unknown" : "Loading"];
  document.body.classList.toggle("stale", isOld && !isPaused);
  document.getElementById("verdict").className = `badge ${tone}`;
  show("verdict", verdict);
  show("age", status && `Updated ${duration(ageOf(receivedAt))} ago`, held && `; ${held.title} held for ${duration(ageOf(held.since))}`);
  // These texts hold no age, because a screen reader speaks them whenever they change.
  show(
    "banners",
    failure && element("div.banner.error", `${failure} ${status ? "The figures below are old." : ""}`),
    isPaused && element("div.banner.note", "Paused, so the figures below do not change."),
    status && alertBanner(status),
  );
  if (status) {
    const uptime = duration(status.time - status.started);
    show("instance", `${status.instance} · version ${status.version} · up ${uptime} · traffic is counted on this instance only`);
  }
}
