"""A fitted model: its formula, and the uncertainty of its weights."""
