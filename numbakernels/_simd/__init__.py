"""Explicit vectors for Numba. This is the only package that writes LLVM IR."""
