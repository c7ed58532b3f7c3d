"""What the home page, the list of releases, shows."""
