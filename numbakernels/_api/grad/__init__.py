"""Gradients, in a file for convolutions and one for pools."""

GRADIENTS = {
    "input_size": """sequence of int
        The whole shape of the forward call's input.""",
    "grad_output": """array_like
        The gradient with respect to the forward call's result, in that one's shape.""",
}
INPUT_GRADIENT = """ndarray
    Of shape `input_size`."""
