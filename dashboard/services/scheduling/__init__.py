"""What is due, and who works on it."""
