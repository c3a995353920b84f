"""From an Operation to a Program: ask each algorithm in the registry, and take the cheapest."""
