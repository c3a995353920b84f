"""The descriptions of parameters and results that the drop-ins' docstrings share."""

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
    "sigma": """scalar or sequence of scalars
        The Gaussian's standard deviation, for all axes or for each.""",
    "order": """int or sequence of int
        Which derivative to take. 0 only blurs.""",
    "truncate": """float
        How many standard deviations the kernel reaches to each side.""",
    "radius": """int or sequence of int, optional
        How many cells it reaches, in place of `truncate`.""",
    "kwargs": """optional
        `truncate` and `radius`, as in `gaussian_filter`.""",
    "rank": """int
        0 is the smallest value, and -1 the largest.""",
    "percentile": """scalar
        From 0 to 100. A negative one counts down from 100.""",
    "structure": """array_like, optional
        A height for each cell of the window.""",
    "nan_policy": """{"propagate", "omit"}
        "omit" leaves out the cells that are NaN, and the padding if `cval` is. A window of those alone gives NaN.""",
}
BINARY = NDIMAGE | {
    "input": """array_like
        The image, of any rank. What is not 0 is true.""",
    "structure": """array_like of bool, optional
        The cells of the window. The default is a cell with its nearest neighbours.""",
    "iterations": """int
        How often to repeat each step. Below 1, it is repeated until nothing changes.""",
    "mask": """array_like of bool, optional
        The cells that may change.""",
    "output": """ndarray, optional
        Where to put the result.""",
    "border_value": """int
        What lies beyond the edges: 0 or 1.""",
    "brute_force": """bool
        Has no effect. Repetitions always visit only the surroundings of what changed.""",
    "structure1": """array_like of bool, optional
        The cells that must be true. The default is a cell with its nearest neighbours.""",
    "structure2": """array_like of bool, optional
        The cells that must be false. The default is those that `structure1` leaves out.""",
    "origin1": """int or sequence of int
        Moves `structure1` towards lower indices. 0 centres it.""",
    "origin2": """int or sequence of int, optional
        The same for `structure2`. The default is `origin1`.""",
}
DISTANCES = {
    "input": """array_like
        The image, of any rank. What is 0 is the background.""",
    "sampling": """float or sequence of float, optional
        The spacing of the cells, for all axes or for each. The default is 1.""",
    "return_distances": """bool
        Whether to find the distances.""",
    "return_indices": """bool
        Whether to find the nearest background cell's coordinates. They lie along a new first axis.""",
    "distances": """ndarray of float64, optional
        Where to put the distances.""",
    "indices": """ndarray of int32, optional
        Where to put the indices.""",
}
SIGNAL = {
    "in1": """array_like
        The signal, of any rank.""",
    "in2": """array_like
        The kernel, with as many axes.""",
    "mode": """{"full", "same", "valid"}
        The result covers every overlap, the shape of `in1`, or complete overlaps alone.""",
    "method": """{"auto", "direct", "fft"}
        Sums of products, an FFT, or whichever is estimated to be faster.""",
    "volume": """array_like
        The signal, of any rank.""",
    "input": """array_like
        The image, with two axes.""",
    "kernel_size": """int or sequence of int, optional
        The odd size of a box, for all axes or for each. None stands for 3.""",
    "axes": """int or sequence of int, optional
        The axes to convolve along. The default is all of them. The others broadcast.""",
    "im": """array_like
        The image, of any rank.""",
    "mysize": """int or sequence of int, optional
        The size of a box, for all axes or for each. None stands for 3.""",
    "noise": """float, optional
        The variance of the noise. The default is the mean of the boxes' variances.""",
}
PLANES = SIGNAL | {
    "in1": """array_like
        The image, with two axes.""",
    "in2": """array_like
        The kernel, with two axes.""",
    "boundary": """{"fill", "wrap", "symm"}
        How the image goes on beyond its edges.""",
    "fillvalue": """scalar
        What lies beyond the edges under `boundary="fill"`.""",
}
LINES = {
    "a": """array_like
        A signal, with one axis.""",
    "v": """array_like
        A second signal, with one axis.""",
    "mode": """{"full", "same", "valid"}
        The result covers every overlap, the length of the longer signal, or complete overlaps alone.""",
}
ASTROPY = {
    "array": """array_like, quantity, NDData or kernel object
        The data, of any rank. NaN and masked entries are gaps.""",
    "kernel": """array_like or kernel object
        With as many axes, each of an odd size.""",
    "boundary": """{"fill", "extend", "wrap", None}
        How the data go on beyond their edges. With None, the results near the edges are 0.""",
    "fill_value": """float
        What lies beyond the edges under `boundary="fill"`, and in the gaps under `nan_treatment="fill"`.""",
    "nan_treatment": """{"interpolate", "fill"}
        "interpolate" leaves the gaps out of each window, and scales the other weights up to make good their share.""",
    "normalize_kernel": """bool
        Whether to divide the kernel by its sum.""",
    "mask": """array_like, optional
        More gaps, where it is not 0.""",
    "preserve_nan": """bool
        Whether the gaps are NaN in the result too.""",
    "normalization_zero_tol": """float
        A kernel cannot be normalised if its sum is no larger than this, or less than 0.01.""",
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
FILTERED = """ndarray
    Of the input's shape."""
