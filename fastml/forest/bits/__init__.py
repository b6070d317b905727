"""A forest's classification trees on 0/1 columns."""
