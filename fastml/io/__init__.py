"""Batches, data files and model files."""
