"""The epilogue as a step of its own."""
