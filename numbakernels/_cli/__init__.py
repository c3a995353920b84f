"""The commands of `python -m numbakernels`."""
