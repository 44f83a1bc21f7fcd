"""The device's peak rates."""
