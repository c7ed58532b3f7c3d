"""Holds, which make outside changes to a workload wait for a release."""
