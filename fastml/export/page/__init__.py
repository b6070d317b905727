"""A model and its scores as one HTML page."""
