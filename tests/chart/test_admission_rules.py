"""The admission policy's table, for forms of model that a new kind may bring."""

import pytest
from pydantic import create_model

from gateway.control.resources.destination import Destination
from gateway.control.resources.model import ForeignModel, Model, ServedObject
from scripts.definitions import admission


class Valve(Model):
    flow_rate: int


class Label(ForeignModel):
    valve: Valve


@pytest.fixture
def row_for(monkeypatch):
    """The row that checks a kind's `spec` of this type, or None if any keys may stand there."""

    def generate(annotation):
        class Tap(ServedObject):
            API_VERSION = "example.test/v1"
            PLURAL = "taps"

            sink: Destination
            spec: annotation

        monkeypatch.setattr(admission, "served_kinds", lambda: [(Tap, "edge")])
        rules = admission.admission_rules()
        return rules["keys"].get(rules["keys"][rules["roots"]["taps.example.test"]]["spec"])

    return generate


@pytest.mark.parametrize(
    ("annotation", "row"),
    [
        (list[Valve] | None, {"flowRate": ""}),
        (Valve | str, {"flowRate": ""}),
        (dict[str, Valve], {"*": "Valve"}),
        (Label, {"valve": "Valve", "*": ""}),
        (dict[str, str], None),
        (Valve | dict[str, str], None),
    ],
)
def test_a_row_refuses_only_what_the_model_would(row_for, annotation, row):
    assert row_for(annotation) == row


def test_a_model_beyond_the_reach_of_the_policy_stops_the_generator(row_for):
    nested = Valve
    for level in range(admission.MAX_DEPTH - 1):
        nested = create_model(f"Level{level}", __base__=Model, inner=(nested, ...))
    with pytest.raises(ValueError, match="will not check Valve"):
        row_for(nested)
