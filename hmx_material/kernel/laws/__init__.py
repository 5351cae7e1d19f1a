"""The response of a solid at a point: one file a law, the dispatch among them, and the test of a model's range.

It imports the modules at the top of `kernel`.
"""
