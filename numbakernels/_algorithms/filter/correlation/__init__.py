"""A correlation as plain sums, in any order."""
