"""A model on the cells of a mesh: its elements, its results, and its stress as a UFL expression.

It imports `fem.parallel`, and nothing else of `fem`.
"""
