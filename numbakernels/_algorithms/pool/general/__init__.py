"""Pooling one window at a time."""
