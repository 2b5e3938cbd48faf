// A Knative function on faas-js-runtime, at the port in its argument. It replies with the event that it saw.
const net = require("node:net");
const { start } = require("faas-js-runtime");

// The runtime listens on every address, and has no option for that.
const listen = net.Server.prototype.listen;
net.Server.prototype.listen = function (options, ...rest) {
  return listen.call(this, { ...options, host: "127.0.0.1" }, ...rest);
};

function handle(context, event) {
  if (event.data.silent) return undefined;
  return context
    .cloudEventResponse({ subject: event.subject, millis: event.millis, data: event.data })
    .id(`re-${event.id}`)
    .source("/function")
    .type("answer")
    .response()
    .cloneWith({ subject: event.subject });
}

start(handle, { port: Number(process.argv[2]) });
