"""Models that add up terms, and are fitted by summing products and solving.

    families/   what y is: the loss of a row, and its derivatives
    terms/      what a column adds: a line, levels, a curve or a pair
    design/     sums over the rows: scores, gradients and Gram matrices
    solvers/    Newton's method, and the inner solvers that it calls
    fitted/     the formula that prediction, explanations and exports read

`ridge/`, `glm/` and `additive/` put those parts together, and hold the estimators.
"""
