"""Validation and geometry. An Operation describes a call by shapes, strides and dtypes, and holds no arrays."""
