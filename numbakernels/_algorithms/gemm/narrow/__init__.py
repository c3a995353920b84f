"""Direct convolution for outputs or groups that are too narrow to fill the vectors."""
