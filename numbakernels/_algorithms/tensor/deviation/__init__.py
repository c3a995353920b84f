"""The mean squared deviation of each channel from a given centre, for group, instance and layer norms."""
