"""ID3 trees over bits: growth, traversal, votes, pruning and the two classifiers."""
