"""Growing a tree: a statistic, a criterion, the search for a split, and the builder."""
