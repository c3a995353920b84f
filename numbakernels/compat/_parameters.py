"""The drop-ins' parameters, as their docstrings describe them."""

NDIMAGE = {
    "input": """array_like
        The image, of any rank.""",
    "weights": """array_like
        The kernel, with an axis for each one that is filtered.""",
    "size": """int or sequence of int
        The size of a box, for all axes or for each.""",
    "footprint": """array_like of bool, optional
        The cells of the window, in place of `size`.""",
    "output": """ndarray or dtype, optional
        Where to put the result, or its dtype. The default is the input's dtype.""",
    "mode": """{"reflect", "constant", "nearest", "mirror", "wrap"}
        How the image goes on beyond its edges.""",
    "cval": """scalar
        What lies beyond the edges under `mode="constant"`.""",
    "origin": """int or sequence of int
        Moves the window towards lower indices. 0 centres it.""",
    "axis": """int
        The axis to filter.""",
    "axes": """sequence of int, optional
        The axes to filter. The default is all of them.""",
}
SIGNAL = {
    "in1": """array_like
        The image, with two axes.""",
    "in2": """array_like
        The kernel, with two axes.""",
    "mode": """{"full", "same", "valid"}
        The result covers every overlap, the shape of `in1`, or complete overlaps alone.""",
    "boundary": """{"fill", "wrap", "symm"}
        How the image goes on beyond its edges.""",
    "fillvalue": """scalar
        What lies beyond the edges under `boundary="fill"`.""",
}
BLOCKS = {
    "image": """ndarray
        The image, of any rank.""",
    "block_size": """int or sequence of int
        The size of a block, for all axes or for each.""",
    "func": """callable
        Called as `func(blocks, axis=...)`. NumPy's sum, mean, max and min and their NaN forms run on our kernels.""",
    "cval": """scalar
        What the padding holds under `edge="pad"`.""",
    "func_kwargs": """dict, optional
        More arguments for `func`.""",
    "edge": """{"pad", "trim", "partial"}
        Where blocks do not divide an axis: fill the last one with `cval`, drop it, or reduce the cells that it has.""",
}
