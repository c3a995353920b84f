"""Repeated binary erosion and dilation, at a cost that follows the cells which change."""
