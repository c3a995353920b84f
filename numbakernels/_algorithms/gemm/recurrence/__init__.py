"""Recurrent layers, which multiply their state by the same packed weights at every step."""
