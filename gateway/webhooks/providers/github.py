"""GitHub's webhooks."""

from gateway.webhooks.provider import Provider, Sample
from gateway.webhooks.signing import Scheme


def _sample(delivery_id: str, name: str | None) -> Sample:
    event, _, action = (name or "issues.opened").partition(".")
    subject = {"action": action, "issue": {"number": 42}} if action else {"ref": "refs/heads/main"}
    headers = {"x-github-delivery": delivery_id, "x-github-event": event}
    return Sample(headers, {**subject, "repository": {"html_url": "https://github.example/acme/shop"}})


GITHUB = Provider(
    name="github",
    title="GitHub",
    schemes=(Scheme("x-hub-signature-256", prefix="sha256="),),
    attributes={
        "id": ("{x-github-delivery}",),
        "type": ("com.github.{x-github-event}.{/action}", "com.github.{x-github-event}"),
        # Not `url`, which is the web address in some events and the API's in others.
        "source": ("{/repository/html_url}",),
        "subject": ("{/pull_request/number}", "{/issue/number}", "{/release/tag_name}", "{/ref}"),
    },
    type_prefix="com.github.",
    retries=False,
    sends_large_bodies=True,
    sends_payload_forms=True,
    sample=_sample,
)
