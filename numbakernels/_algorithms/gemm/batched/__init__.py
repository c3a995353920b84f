"""The product of two batches of matrices, all of whose sizes may vary."""
