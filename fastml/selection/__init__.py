"""Cross-validation, evaluation, the searches for β, the pruning and λ, and their results."""
