"""Stages of environments, and the versions that pass them."""
