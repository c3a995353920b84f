"""The image filters behind `compat`. They work on an array of any rank, one *tile* (a box of outputs) at a time."""
