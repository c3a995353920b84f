"""Ranks by a sorting network, with a window in each lane."""
