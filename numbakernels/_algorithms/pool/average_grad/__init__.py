"""The gradient of average pooling, with sliding or adaptive windows."""
