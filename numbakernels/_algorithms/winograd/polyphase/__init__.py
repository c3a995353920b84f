"""Winograd for dilated and strided layers, which become dense ones when the image is split into phases.

A *phase* of an axis is the cells that leave one remainder when their position is divided by the stride or dilation.
"""
