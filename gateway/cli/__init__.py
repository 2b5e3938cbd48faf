"""A module for each command: its flags, its environment and its output."""
