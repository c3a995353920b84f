"""Any cells of a window at any rank, reduced in a given order."""
