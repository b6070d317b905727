"""What all estimators and results share: base classes, scores, and how they print."""
