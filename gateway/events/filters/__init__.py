"""Checks on events that users configure: filters on attributes and data, and JSON Schemas on data.

Each is compiled when a Plan is applied, and its cost for an event is bounded. A filter, whether a trigger's
or in a producer's `allow`, is plain data such as `{"prefix": {"type": "order."}}`, and compiles to a
predicate. Predicates share one `Inspection` of an event, which reads its data for all of them and collects
their errors. A broker's `FilterIndex` tries only the predicates that could match an event.

To add a dialect, add its compiler to `DIALECTS` in dialects.py and its key to the model `Filter` in
gateway/control/resources/filters.py, and run `make crds`. The index needs no change.
"""
