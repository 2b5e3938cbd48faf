"""`memory-broker` and `redis-broker`, which stand in for TriggerMesh's programs of those names.

Each takes the original's flags, and starts an ordinary instance with a feed of its own. That feed follows the
text of TriggerMesh's config, wherever it is kept, and turns each version into a Plan with one broker.
"""
