"""Sampling at the positions of a grid."""
