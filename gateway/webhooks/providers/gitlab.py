"""GitLab's project, group and system hooks."""

from gateway.webhooks.provider import Provider, Sample
from gateway.webhooks.providers.standard_webhooks import STANDARD_WEBHOOKS


def _sample(delivery_id: str, name: str | None) -> Sample:
    project = {"web_url": "https://gitlab.example/acme/shop"}
    body = {"object_kind": name or "push", "ref": "refs/heads/main", "project": project}
    return Sample({"webhook-id": delivery_id}, body)


GITLAB = Provider(
    name="gitlab",
    title="GitLab",
    schemes=STANDARD_WEBHOOKS.schemes[:1],
    credential_lists=("bearerTokens", "signatures", "basicAuths"),
    token_header="x-gitlab-token",
    signing_secret_prefix="whsec_",
    attributes={
        # Not X-Gitlab-Event-UUID, which all deliveries in a chain of hooks share.
        "id": ("{webhook-id}", "{idempotency-key}"),
        "type": ("com.gitlab.{/object_kind}", "com.gitlab.{/event_name}"),
        "source": ("{/project/web_url}", "{/repository/homepage}"),
        "subject": ("{/object_attributes/iid}", "{/ref}"),
    },
    type_prefix="com.gitlab.",
    retries=False,
    sends_large_bodies=True,
    sample=_sample,
)
