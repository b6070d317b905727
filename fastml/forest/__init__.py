"""Random forests: many trees on one binned table."""
