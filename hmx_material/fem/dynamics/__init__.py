"""Bodies in motion: the explicit and implicit schemes, their step and their energy ledger.

Of `fem` it imports `material`, `assembly`, `statics` and `contact`.
"""
