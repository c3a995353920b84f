"""Nearest and linear interpolation."""
