"""Connections to clusters, and the environments in them."""
