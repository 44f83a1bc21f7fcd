"""What several operators share: tensor layouts, and post-op chains with their error bounds."""
