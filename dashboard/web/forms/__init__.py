"""Forms only parse their input. The services decide whether the values are allowed."""
