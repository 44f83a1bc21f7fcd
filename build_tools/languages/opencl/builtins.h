// Replacements for the built-in functions that clspv gets wrong. This is included before every source.
