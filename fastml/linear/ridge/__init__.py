"""Ridge regression: the estimators, the choice of a solver, and the search for λ."""
