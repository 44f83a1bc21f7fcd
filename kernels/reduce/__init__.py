"""Sum, min and max along axes."""
