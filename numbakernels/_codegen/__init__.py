"""Compiles kernels from Python to machine code: vector types and instructions, jobs, CPU detection and the cache."""
