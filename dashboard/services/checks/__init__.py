"""Checks on gates, and the endpoints that they ask."""
