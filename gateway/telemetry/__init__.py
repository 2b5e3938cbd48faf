"""What an instance tells its operator: logs, metrics, spans, and the figures on the status page.

Other packages report what happened to a recorder: a `Recorder` for each source, a `BrokerRecorder` for each
broker and a `TriggerRecorder` for each trigger. What they report are `facts`, which never hold a payload or a
credential. A recorder passes them to the instance's `outputs`:

- `metrics` counts everything, and `logs` gets a throttled sample of the failures.
- `trail` keeps the latest events one by one, and `trail_search` finds them. `activity` and `refusals` sum up
  the recent requests. The status page shows all three.
- `health` judges from the latest failures whether a sink works, and `problems` words that for the page.
- `access_log` writes every request and outcome, and `tracing` records spans. `opening` turns those on.
"""
