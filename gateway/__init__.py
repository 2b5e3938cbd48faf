"""The front door for CloudEvents: authenticate, limit, validate, forward."""

__version__ = "0.2.0"
USER_AGENT_PREFIX = "cloudevents-gateway/"
