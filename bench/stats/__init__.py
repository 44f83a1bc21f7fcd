"""`vkiln stats`: what a driver's compiler makes of each kernel, and whether that got worse."""
