"""Box means by a running sum, for integer results that depend on how SciPy's own sum rounds."""
