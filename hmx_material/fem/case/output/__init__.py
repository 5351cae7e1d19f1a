"""What a run leaves in its folder: frames, histories, pictures and the checkpoint.

Of `case` it imports `schema` and `build`.
"""
