"""Rank filters of 8-bit images over a box, at a cost that does not depend on the size of the box."""
