"""Hands a library to programs that are not Python."""
