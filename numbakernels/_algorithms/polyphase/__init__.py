"""Winograd for dilated layers."""
