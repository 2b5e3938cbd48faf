"""The providers, one to a module. `table` lists them, and `gateway.webhooks.provider` explains each field."""
