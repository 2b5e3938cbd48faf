"""The admin port, for the operator and for Kubernetes.

`admin_server` serves the probes, the metrics and whatever routes it is given. The controller gives it none,
so the server imports nothing else from here. An instance adds the status page and the routes behind
`gateway events` and `gateway parked`. Those show what producers sent, so they answer only on loopback.

The page is plain JavaScript modules, with no build step. status.js polls /status.json, which `snapshot` works
out, and has a module for each section draw it afresh. dom.js then changes only what differs on the screen.
lookup.js searches the stores apart from that, through the routes of `gateway events`.
"""
