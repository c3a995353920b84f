"""Sums, means and extremes over the axes of an array, with as many passes as pay fused in one tile."""
