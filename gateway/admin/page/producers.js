// The producers of one source, with their limits and the last use of each credential.

import { element, withAttributes } from "./dom.js";
import { ago, duration, number } from "./format.js";
import { code, count, limited, searchLink, table } from "./parts.js";

const IN_USE_SECONDS = 60;

function limits({ limit, quota }) {
  const rate = limit && element("div", `${number(limit)}/s`);
  if (!quota) return rate;
  const used = quota.size - quota.left;
  const meter = withAttributes(element("meter"), { max: quota.size, low: quota.size * 0.8, high: quota.size - 0.5, optimum: 0, value: used });
  return [rate, element("div", meter, `${number(used)} of ${number(quota.size)}`, element("span.quiet", `, resets in ${duration(quota.resets_in)}`))];
}

function lastUse(credential, status) {
  const use = credential.last_used
    ? [`used ${ago(credential.last_used, status)}`, element("span.quiet", ` from ${credential.last_client}`)]
    : element("span.quiet", `not used since it was loaded ${ago(credential.loaded_at, status)}`);
  return element("div.credential", code(credential.entry), " ", use);
}

/** Say how far a rotation has got. Other replicas may have seen what this one has not. */
function rotation(credentials, status) {
  const [latest, ...others] = credentials.toSorted((one, other) => (other.last_used ?? 0) - (one.last_used ?? 0));
  if (!others.length || !latest.last_used) return null;
  if (others[0].last_used && status.time - others[0].last_used < IN_USE_SECONDS) {
    return element("div.rotation.warning", "More than one entry was used in the last minute.");
  }
  const since = others[0].last_used ?? Math.min(...credentials.map((each) => each.loaded_at));
  return element("div.rotation.quiet", `Only ${latest.entry} has been used on this instance for ${duration(status.time - since)}.`);
}

export function producerTable(source, status, view) {
  const columns = [
    ["Producer", "name", (producer) => searchLink(producer.name)],
    ["Logins", "number", (producer) => count(producer.requests)],
    ["Refused", "number", (producer) => count(producer.refused, "warning")],
    ["Events taken", "number", (producer) => count(producer.events)],
    ["Limits", "limits", limits],
    ["Credentials", "wide", ({ credentials }) => [credentials.map((each) => lastUse(each, status)), rotation(credentials, status)]],
  ];
  const list = { name: `producers of ${source.name}`, rows: source.producers, total: source.producer_count, first: 5 };
  return element("div.producers", limited(list, view, (rows) => table(columns, rows, (producer) => producer.name)));
}
