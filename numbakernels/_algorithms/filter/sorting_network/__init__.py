"""Rank filters by a sorting network, with one window in each lane."""
