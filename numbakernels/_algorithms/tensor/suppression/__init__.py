"""Non-maximum suppression, which picks the best of the boxes that overlap."""
