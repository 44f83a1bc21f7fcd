"""One folder for each suite that is not an operator's, laid out like those in ops/."""
