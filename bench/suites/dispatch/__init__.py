"""The cost of a dispatch."""
