"""Pages that update themselves, over server-sent events."""
