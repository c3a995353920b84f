"""Plain Python between a call and its kernels: arguments, then a problem, a decision and a task."""
