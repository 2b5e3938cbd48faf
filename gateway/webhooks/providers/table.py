"""The table of providers. The YAML model, the resolver, the edge and `gateway send` all read it."""

from gateway.plan.model import WebhookPlan
from gateway.webhooks.provider import Provider
from gateway.webhooks.providers.github import GITHUB
from gateway.webhooks.providers.gitlab import GITLAB
from gateway.webhooks.providers.shopify import SHOPIFY
from gateway.webhooks.providers.slack import SLACK
from gateway.webhooks.providers.standard_webhooks import STANDARD_WEBHOOKS
from gateway.webhooks.providers.stripe import STRIPE

PROVIDERS = {each.name: each for each in (GITHUB, GITLAB, STRIPE, SLACK, SHOPIFY, STANDARD_WEBHOOKS)}


def provider_of(plan: WebhookPlan | None) -> Provider | None:
    """Return a source's provider. Raises KeyError for one that only a newer controller knows."""
    return PROVIDERS[plan.provider] if plan and plan.provider else None
