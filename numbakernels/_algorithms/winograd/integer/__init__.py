"""Winograd's F(2x2, 3x3) for 8-bit layers. Its transforms only add and subtract, so they are exact in 16 bits."""
