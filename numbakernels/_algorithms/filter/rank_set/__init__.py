"""Ranks in large windows of any shape and dtype, at a cost that grows with their outline."""
