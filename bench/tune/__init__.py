"""`vkiln tune`: finds the fastest right configuration of each case on this device."""
