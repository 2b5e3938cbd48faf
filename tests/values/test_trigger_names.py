import pytest

from gateway.values.trigger_names import why_unknown

TRIGGERS = ["default/pay", "shop/payments", "store/payments"]


@pytest.mark.parametrize(
    ("written", "advice"),
    [
        ("payments", "shop/payments"),
        ("default/payments", "/payments"),
        ("stor/payments", "store/payments"),
        ("pya", "default/pay"),
    ],
)
def test_the_nearest_name_goes_by_the_name_and_then_by_the_namespace(written, advice):
    assert why_unknown(written, TRIGGERS).endswith(f"{advice}.")


def test_an_instance_without_triggers_says_so():
    assert "This instance runs none" in why_unknown("payments", [])
