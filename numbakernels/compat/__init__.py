"""Drop-ins for SciPy and scikit-image, in modules named after theirs. Neither library is needed."""
