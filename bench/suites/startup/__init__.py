"""Time to a first result."""
