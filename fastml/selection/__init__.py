"""Cross-validation, the β search and the pruning curve, and their results."""
