"""Runs EventTransforms: JSONata expressions that reshape an event on its way to a sink.

A transformation has no address. `Transforms` wraps the sink at the end of an endpoint's chain in a
`TransformingSink`, so that sources, triggers and schedules send to it as to any other. That sink makes each
event an expression's input, and reads the output as events or as plain JSON, by the rules in `documents`.

No JSONata library bounds what an expression may use, so `WorkerPool` evaluates them in other processes. Each
`Lane` queues the inputs of one `WorkerProcess`, which runs `worker_program`. Only that program imports
`evaluation`, `json_values` and `corrections`, which adapt the library.
"""
