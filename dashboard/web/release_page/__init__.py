"""What the page of a release shows."""
