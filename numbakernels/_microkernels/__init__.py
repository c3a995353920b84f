"""The inner loops that algorithms share: matrix tile, stencil, gather, transposes and epilogue.

They neither validate, allocate nor choose. Every image has three spatial axes here; the leading ones may have size 1.
"""
