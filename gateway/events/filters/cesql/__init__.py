"""CloudEvents SQL 1.0, bounded in depth and in time.

An `Expression` is parsed once and compiled to nested closures, so no syntax tree is walked for an event. Each
function and operator declares the types of its parameters, and the compiler adds the casts. A failure at run
time is an `EvaluationError`, which ends the whole evaluation.
"""
