"""The public col2im."""
