"""Follows a TriggerMesh broker's config as Plans, and its observability config as a log level."""

import json
import secrets
from contextlib import aclosing
from typing import Any

from gateway.cli.triggermesh.config import BrokerConfig, plan_for
from gateway.cli.triggermesh.texts import Texts
from gateway.control.feeds.feed import Feed, Stale
from gateway.control.resources.faults import InvalidManifest, validated
from gateway.control.resources.parsing.documents import Document, read_documents
from gateway.errors import ConfigError
from gateway.plan.model import BrokerPlan, Plan
from gateway.telemetry import logs
from gateway.telemetry.logs import log

ZAP_KEY = "zap-logger-config"
_LEVELS = {
    "debug": "debug",
    "info": "info",
    "warn": "warning",
    **dict.fromkeys(("error", "dpanic", "panic", "fatal"), "error"),
}


async def broker_plans(texts: Texts, origin: str, broker: BrokerPlan, must_start: bool) -> Feed:
    """Yield a Plan for each config. With `must_start`, a bad first config raises ConfigError."""
    key = secrets.token_bytes(32)
    async with aclosing(texts):
        async for text in texts:
            try:
                plan = _plan(_only_document(origin, text), broker, key)
            except ConfigError as error:
                if must_start:
                    raise
                yield Stale(error.args)
            else:
                must_start = False
                yield plan


def observability_settings(origin: str, text: bytes | ConfigError) -> dict[str, Any]:
    settings = _only_document(origin, text).value
    if not isinstance(settings, dict):
        raise ConfigError(f"{origin}: must be a mapping")
    return settings


async def follow_log_level(texts: Texts, origin: str, holds_only_zap: bool) -> None:
    """Set the log level from each text. With `holds_only_zap`, a text is the logger's config itself."""
    async with aclosing(texts):
        async for text in texts:
            try:
                settings = observability_settings(origin, text)
                zap = settings if holds_only_zap else json.loads(settings.get(ZAP_KEY, "{}"))
                level = _LEVELS[zap.get("level", "info").lower()]
            except ConfigError as error:
                log.error("keeping the log level", problem=str(error))
            except (ValueError, TypeError, KeyError, AttributeError):
                log.error(
                    "keeping the log level",
                    problem=f"{ZAP_KEY} must be JSON with a level of {', '.join(_LEVELS)}",
                )
            else:
                logs.set_level(level)
                log.info("log level set", to=level)


def _only_document(origin: str, text: bytes | ConfigError) -> Document:
    if isinstance(text, ConfigError):
        raise text
    documents = read_documents(origin, text)
    if len(documents) != 1:
        raise ConfigError(f"{origin}: must hold one YAML document, and holds {len(documents)}")
    return documents[0]


def _plan(document: Document, broker: BrokerPlan, key: bytes) -> Plan:
    try:
        plan, notes = plan_for(validated(BrokerConfig, document.value), broker, key)
    except InvalidManifest as error:
        raise ConfigError(*(f"{document.where(fault.location)}: {fault}" for fault in error.faults)) from None
    for note in notes:
        log.warning("config notice", note=note)
    return plan
