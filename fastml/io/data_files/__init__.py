"""Data files, read for training and for prediction."""
