"""Ranks of 8-bit values in a box, at a cost that does not depend on its size."""
