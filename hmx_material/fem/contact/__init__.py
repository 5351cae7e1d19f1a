"""Rigid walls, and the impulses by which they stop a body.

Of `fem` it imports `material`.
"""
