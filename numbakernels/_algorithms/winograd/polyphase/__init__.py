"""Winograd for dilated and strided layers."""
