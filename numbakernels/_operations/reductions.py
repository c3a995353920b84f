"""The codes for the ways to reduce a window to one value. Convolutions, pools and filters share them."""

WEIGHTED = 0  # the sum of the cells times their weights
MEAN = 1
SUM = 2
MAXIMUM = 3  # NaN wins this and the minimum
MINIMUM = 4
LOWEST = 5  # a minimum in which NaN loses to every number
NORM = 6
HIGHEST = 7  # a maximum in which NaN loses to every number
