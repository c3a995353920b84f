"""Numba loops. They neither validate, allocate nor choose.

A task gathers a cache-sized strip into its scratch, computes there with no border cases, and
scatters the result. Every problem has three spatial axes here; the leading ones may have size 1.
"""
