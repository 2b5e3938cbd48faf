"""Expressions and inputs that no limit would be enough for."""

from tests.rigs.manifests import Manifest, reference_to, source, transform

_TREE = '$reduce([1..40], function($tree, $_) {{"a": $tree, "b": $tree}}, 1)'
ENDLESS = "($f := function() {$f()}; $f())"

# The expression, the event's data, and a pattern for the cause of the failure.
RUNAWAYS = {
    "tail-recursion": (ENDLESS, b"1", "limit of .* s of CPU time"),
    "recursion": ("($f := function() {1 + $f()}; $f())", b"1", "its calls nest deeper than the limit"),
    "doubling-string": ("($f := function($s) {$f($s & $s)}; $f('a'))", b"1", "limit of .* MiB of memory"),
    "doubled-tree": (_TREE, b"1", "the result is larger than the limit|s of CPU time"),
    # This comparison is one call in C, which only the kernel can stop.
    "compared-trees": (f"{_TREE} in [{_TREE}]", b"1", "limit of .* s of CPU time"),
    "huge-pad": ("$eval('$pad(\"a\", 1e10)')", b"1", "limit of .* MiB of memory"),
    "backtracking": ("$match(data, /(a+)+$/)", b'"' + b"a" * 60 + b'!"', "limit of .* s of CPU time"),
    "deep-input": ("$", b"[" * 300 + b"]" * 300, "the input nests deeper than the limit of 256 levels"),
}


def transforming_source(name: str, expression: str, sink: Manifest) -> list[Manifest]:
    """An EventTransform before the sink, and a source at /NAME that sends to it."""
    made = transform(name, expression, sink)
    return [made, *source(name, {"ref": reference_to(made)}, path=f"/{name}")]
