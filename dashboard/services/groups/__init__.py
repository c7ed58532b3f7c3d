"""Releases that move in step."""
