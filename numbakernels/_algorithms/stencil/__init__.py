"""Windows that stay within a channel, which depthwise convolution and pooling share."""
