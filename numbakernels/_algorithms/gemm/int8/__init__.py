"""Direct convolution of 8-bit integers, several of which share each 32-bit word of the product."""
