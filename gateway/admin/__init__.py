"""The admin port, for the operator and for Kubernetes.

`server` runs it, with the probes and the metrics. `status` adds the status page, whose files are in page/,
and `parked` adds the routes behind `gateway parked`. Both show what producers sent, so `local` restricts them
to callers on the same machine.

The page is plain JavaScript modules, with no build step. status.js polls /status.json, and has a module for
each section draw it afresh. dom.js then changes only what differs on the screen.
"""
