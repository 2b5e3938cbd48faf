"""Load tests and benchmarks. All that they start is on loopback, and stops by itself."""
