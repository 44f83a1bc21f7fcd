"""One folder for each operator. core/discovery.py says which modules a folder may hold."""
