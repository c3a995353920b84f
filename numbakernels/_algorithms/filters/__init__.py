"""Image filters for the drop-ins."""
