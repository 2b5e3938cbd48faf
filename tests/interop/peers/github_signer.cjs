// Signs with GitHub's own package. Reads {secret, bodies}, and prints [{body, signature}]. Without bodies, it
// signs each of GitHub's example payloads, and adds the name of its event.
const { readFileSync } = require("node:fs");

function examples() {
  return require("@octokit/webhooks-examples").flatMap(({ name, examples }) =>
    examples.map((example) => ({ event: name, body: JSON.stringify(example) })),
  );
}

async function main() {
  // The package is only an ES module, and `import` does not look in NODE_PATH.
  const { sign } = await import(`${process.env.NODE_PATH}/@octokit/webhooks-methods/dist-node/index.js`);
  const { secret, bodies } = JSON.parse(readFileSync(0, "utf8"));
  const deliveries = bodies ? bodies.map((body) => ({ body })) : examples();
  for (const delivery of deliveries) {
    delivery.signature = await sign(secret, delivery.body);
  }
  console.log(JSON.stringify(deliveries));
}

main();
