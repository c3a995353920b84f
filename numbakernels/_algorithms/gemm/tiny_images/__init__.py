"""Batches of tiny images, with an image in each lane."""
