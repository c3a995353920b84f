"""The functions of `numbakernels.grad`. This file has the descriptions that they share."""

GRADIENTS = {
    "input_size": """sequence of int
        The whole shape of the forward call's input.""",
    "grad_output": """array_like
        The gradient with respect to the forward call's result. It has that result's shape.""",
}
INPUT_GRADIENT = """ndarray
    Of shape `input_size`."""
