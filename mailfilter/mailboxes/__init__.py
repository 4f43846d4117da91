"""Stored mail: list, read, deliver and move, in every format we know."""
