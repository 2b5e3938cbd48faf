// Sends events with the npm package `cloudevents`. Reads {url, events: [{mode, attributes}]}, and prints the
// body of each response. The SDK's transport does not give the status.
const { readFileSync } = require("node:fs");
const { CloudEvent, emitterFor, httpTransport } = require("cloudevents");

async function main() {
  const { url, events } = JSON.parse(readFileSync(0, "utf8"));
  const bodies = [];
  for (const { mode, attributes } of events) {
    const emit = emitterFor(httpTransport(url), { mode });
    bodies.push((await emit(new CloudEvent(attributes))).body);
  }
  console.log(JSON.stringify(bodies));
}

main();
