"""The audit history: writing, searching, exporting and verifying it."""
