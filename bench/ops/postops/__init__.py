"""Post-op chains on their own."""
