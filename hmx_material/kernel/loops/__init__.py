"""Loops over points, cells and nodes. Each is compiled once for each type of law.

It imports `laws` and the modules at the top of `kernel`.
"""
