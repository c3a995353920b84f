"""Element-wise steps on their own: a chain, a clamp, or a copy that converts or reorders."""
