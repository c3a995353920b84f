"""What a kernel makes of the cells in a window. Convolutions, pools and filters share these numbers."""

WEIGHTED = 0  # the sum of the cells times their weights
MEAN = 1
SUM = 2
MAXIMUM = 3  # NaN wins this and the minimum
MINIMUM = 4
LOWEST = 5  # a minimum in which NaN loses to every number
NORM = 6
