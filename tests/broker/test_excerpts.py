import gzip

import pytest

from gateway.broker.excerpts import reason_with_excerpt
from gateway.plan.model import Delivery, Endpoint, TriggerPlan
from gateway.stores.store import Failure

TOKEN = "Zx81kQp0Lm55TtYwAa93"
HOOK = Endpoint(f"https://chat.test/hooks/T0/{TOKEN}")


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        pytest.param(b" \r\n", "refused", id="blank"),
        pytest.param("Zoë\x1b[2J\x9b\u202e\u2028x".encode(), "refused: Zoë [2J x", id="controls"),
        pytest.param(b"caf\xe9", "refused: caf\ufffd", id="not UTF-8"),
        pytest.param(b"a" * 700, f"refused: {'a' * 200}...", id="long"),
        pytest.param(gzip.compress(b"hush", mtime=0), "refused", id="compressed"),
        pytest.param("hush".encode("utf-16"), "refused", id="UTF-16"),
        pytest.param(f"Cannot POST /hooks/T0/{TOKEN}".encode(), "refused: Cannot POST ***", id="path"),
        pytest.param(rf'"\/hooks\/T0\/{TOKEN}"'.encode(), 'refused: "***"', id="escaped path"),
        pytest.param(f"no hooks for {TOKEN}".encode(), "refused: no hooks for ***", id="token in the path"),
    ],
)
def test_an_excerpt_is_short_printable_and_without_the_sinks_path(body, reason):
    trigger = TriggerPlan("t", "t", ready=True, subscriber=HOOK, delivery=Delivery())
    assert reason_with_excerpt(Failure("refused", 422, body), trigger) == reason
