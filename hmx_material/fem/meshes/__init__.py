"""Meshes as users have them, with their named regions."""

from hmx_material.fem.meshes.domain import Domain, box_domain, read_mesh

__all__ = ["Domain", "box_domain", "read_mesh"]
