"""Who holds each route, stream, topic and group.

`Holdings` is the one record of that. `resolve` takes the last one and returns the next, and a feed or the
controller saves it in between. A name is held in up to three ways:

- By a resource, for as long as the Plan has it, Ready or not.
- By a namespace, if it is a Kafka topic or group. That *reservation* outlasts the resource.
- By a trigger's *owner*, which tells a restored trigger from a new one that only has the same name.

Records know a name only by its key, which never changes. So a message can be reworded without freeing a name.
"""
