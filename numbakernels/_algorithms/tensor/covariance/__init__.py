"""The mean product of two centred arrays for each channel, as norms and their gradients need it."""
