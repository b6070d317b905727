"""Models that weigh features, and are fitted by summing products and solving.

    families/   what y is: the loss of a row, and its derivatives
    design/     the features, and sums over the rows: scores, gradients and Gram matrices
    solvers/    Cholesky, Newton's method, and the inner solvers that it calls
    fitted/     the formula that predictions and exports read, and the standard errors

`ridge/` and `glm/` put those parts together, and hold the estimators.
"""
