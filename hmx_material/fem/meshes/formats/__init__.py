"""One reader for each format. Each understands a part of a file, knows that it cannot change the body, or refuses it.

They import `meshes.contents` and `meshes.kinds`.
"""
