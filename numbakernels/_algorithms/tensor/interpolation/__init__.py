"""Resizing, by tables of the cells and the weights of each output."""
