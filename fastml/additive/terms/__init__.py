"""The kinds of term, and where a row lies among their coefficients."""
