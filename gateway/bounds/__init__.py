"""Limits on memory and time, which every other package builds on."""
