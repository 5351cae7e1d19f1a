"""The mesh in an Abaqus input file: every instance in its place, with its sets, surfaces and orientations.

meshio reads one instance of an assembly and says nothing of the others, so this reader is our own.
"""
