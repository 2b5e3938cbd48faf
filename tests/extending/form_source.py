"""An example kind of HTTP source: a FormSource marks each event with the name of its form."""

from msgspec import structs

from gateway.control.resolver.kinds.kind import Resolved
from gateway.control.resolver.kinds.sources import HttpSourceKind
from gateway.control.resolver.scope import Scope
from gateway.control.resources.kinds.source import HttpSource, SourceSpec
from gateway.values.fields import Text


class FormSpec(SourceSpec):
    form: Text
    """The value of the attribute `form`."""


class FormSource(HttpSource):
    API_VERSION = "example.test/v1"
    KIND = "FormSource"
    PLURAL = "formsources"

    spec: FormSpec
    """An HTTP endpoint for the events of one form."""


class FormSourceKind(HttpSourceKind[FormSource]):
    model = FormSource

    def resolve(self, resource: FormSource, scope: Scope) -> Resolved:
        status, parts = super().resolve(resource, scope)
        assert parts.source
        marked = structs.replace(
            parts.source, overrides=parts.source.overrides | {"form": resource.spec.form}
        )
        return Resolved(status, parts._replace(source=marked))
