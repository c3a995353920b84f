"""A folder for each algorithm. Its `plan.py` sizes and costs the work in Python, and its `kernel.py` does it.

A kernel gathers a cache-sized strip into its scratch, computes there with no border cases, and scatters the result.
"""
