"""A resource's annotations, read as settings."""

from gateway.control.resources.model import ServedMetadata
from gateway.values.text_settings import TextSettings

PREFIX = "cloudevents-gateway/"
"""The start of each of our own annotations."""


def annotations_of(metadata: ServedMetadata) -> TextSettings:
    """Return the annotations as text. In a file, YAML may have read a value as a number."""
    written = metadata.annotations or {}
    texts = {key: str(value) for key, value in written.items() if value is not None}
    return TextSettings(texts, "the annotations")
