"""The `gateway` command, and TriggerMesh's two.

Each subcommand is a module with its flags and its output. `main` imports only the one that runs, and a heavy
library is imported where it is first needed, so that commands start quickly. A bad configuration is a
ConfigError, which ends any command with status 2.
"""
