"""EventTransforms for tests."""

from tests.rigs.manifests import resource


def transform(name, expression="$", sink=None, **spec):
    """An EventTransform. Its sink is a URL or a Destination."""
    spec["jsonata"] = {"expression": expression}
    if sink:
        spec["sink"] = {"uri": sink} if isinstance(sink, str) else sink
    return resource("eventing.knative.dev/v1alpha1", "EventTransform", name, spec=spec)
