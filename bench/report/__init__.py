"""Results as a page, as a summary for a pull request, and as a picture."""
