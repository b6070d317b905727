"""Scores of predictions, and what every result shares: how it prints and how it labels values."""
