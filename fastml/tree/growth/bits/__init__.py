"""A builder for one classification tree on 0/1 columns, which counts 64 of them at once."""
