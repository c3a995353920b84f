"""Puts pooled values back where their indices point."""
