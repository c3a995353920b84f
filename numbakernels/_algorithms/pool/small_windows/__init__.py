"""Vector pooling with every option, one window at a time."""
