"""Attention for a block of queries at a time, so that the scores are never stored whole."""
