"""Checks at gates, and the endpoints that they call."""
