"""Whether workloads run what was applied to them. A CI job waits on this."""
