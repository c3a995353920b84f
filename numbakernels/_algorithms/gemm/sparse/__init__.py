"""Direct convolution that skips the zeros of its input. A layer runs it only if a sample of the input has enough."""
