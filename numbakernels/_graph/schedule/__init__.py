"""Runs an optimised graph on inputs of any size.

1. `scheduler.py` turns the graph into `steps.py`'s steps, on views whose extents are recorded sizes, and `arena.py`
   finds room for the arrays between them. For large inputs `bands.py` cuts the steps into bands of `rows.py`.
2. `calls.py` plans each distinct step once for each of its size classes, as a plain call is planned.
3. `linking.py` joins those Programs into launches, and `binding.py` fills in the sizes of one shape.

`runner.py` keeps what these have made, so a new shape of known classes takes only the last part of the third.
"""
