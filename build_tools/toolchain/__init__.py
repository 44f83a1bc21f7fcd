"""Fetches, finds and loads the native tools that every language shares."""
