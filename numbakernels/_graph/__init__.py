"""Whole networks: trace a function into a graph, rewrite that, and link its steps into one Program."""
