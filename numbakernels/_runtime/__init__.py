"""Defines Programs, and runs them on the host: their layout in memory, their threads and their scratch."""
