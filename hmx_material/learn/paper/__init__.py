"""The paper's networks M1 to M4, and their training by Nadam.

Of `learn` it imports `calculus` and `samples`.
"""
