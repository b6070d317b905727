"""Trees in the user's words: tests, outlines, rules and DOT."""
