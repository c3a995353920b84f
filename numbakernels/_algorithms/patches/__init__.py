"""The public im2col and col2im."""
