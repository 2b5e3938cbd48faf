"""Runs EventTransforms: JSONata expressions that reshape an event on its way to a sink."""
