"""The public im2col."""
