"""Checks on random inputs, which the tests share with the guard-page, Arm and GPU runs."""
