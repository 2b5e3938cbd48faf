"""What an instance records for its operator: logs, metrics, spans, and the facts behind the status page.

Other packages tell a recorder what happened: a `Recorder` for each source, a `BrokerRecorder` for each broker
and a `TriggerRecorder` for each trigger. They tell it `facts`, which never hold a payload or a credential.
The recorder passes those to the outputs in the instance's one `Telemetry`. The metrics count everything, the
log gets a throttled sample of the failures, and the trail and the access log have each event.

Recording is on the path of every event, so it only counts and appends. Whatever takes longer is left to the
reader: a scrape, a writer's thread, or `gateway.admin.snapshot`, which works out the status page.
"""
