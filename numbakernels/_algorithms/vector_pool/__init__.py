"""Pooling in vectors."""
