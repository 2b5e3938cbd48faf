"""What the controller keeps of each object of a kind that it runs."""

from dataclasses import dataclass

from gateway.control.kube.api import Collection, Json
from gateway.control.resources.faults import InvalidManifest, validated
from gateway.control.resources.model import Rejected, ServedObject


@dataclass(frozen=True)
class WatchedResource:
    """A resource, with what is needed to write its status."""

    resource: ServedObject | Rejected
    collection: Collection
    uid: str
    version: str
    generation: int

    @property
    def status(self) -> Json:
        status = self.resource.status
        return status if isinstance(status, dict) else {}


def collection_of(model: type[ServedObject]) -> Collection:
    return Collection(model.API_VERSION, model.PLURAL)


def watched_resource(model: type[ServedObject], found: Json) -> WatchedResource:
    resource: ServedObject | Rejected
    try:
        resource = validated(model, found)
    except InvalidManifest as error:
        resource = validated(Rejected, found | {"message": f"{error}."})
    metadata = found["metadata"]
    return WatchedResource(
        resource=resource,
        collection=collection_of(model),
        uid=metadata["uid"],
        version=metadata["resourceVersion"],
        generation=metadata.get("generation", 0),
    )
