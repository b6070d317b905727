"""Decision trees for classes and for amounts, on bits, numbers and levels.

    table/    the binned table, which all trees share
    growth/   statistics, criteria, the search for a split, and the builders
    fitted/   grown trees: how they are walked, pruned, combined and put into words

The files here are the three estimators on those parts, and entropy and information gain.
"""
