"""Rank filters for large windows of any shape and dtype, at a cost that grows with the window's outline."""
