"""Vector pooling of windows that are too large for a stencil."""
