"""The public functions: signatures and documentation, and little else."""
