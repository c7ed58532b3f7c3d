"""Starting a release, deciding on it, and showing it."""
