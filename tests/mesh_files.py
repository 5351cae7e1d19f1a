"""Mesh files as other programs write them, and measures of what was read."""

import gmsh
import meshio
import numpy as np
import ufl
from bodies import integral
from dolfinx import mesh


def volume(domain):
    return integral(1 * ufl.dx(domain.mesh, degree=4))


def area(domain, name):
    dimension, facets = domain.entities(name)
    return integral(
        1 * ufl.ds(domain=domain.mesh, subdomain_data=mesh.meshtags(domain.mesh, dimension, facets, 1), subdomain_id=1)
    )


def write_msh(path, *, dimension=3, groups=True, boxes=False, partitions=0, base="base", sign=1, **options):
    """Two unit blocks side by side."""
    gmsh.initialize(readConfigFiles=False, interruptible=False)
    for name, value in (
        {"General.Terminal": 0, "Mesh.MeshSizeMin": 0.5} | {f"Mesh.{k}": v for k, v in options.items()}
    ).items():
        gmsh.option.setNumber(name, value)
    occ = gmsh.model.occ
    parts = [
        (dimension, occ.addBox(x, 0, 0, 1, 1, 1) if dimension == 3 else occ.addRectangle(x, 0, 0, 1, 1)) for x in (0, 1)
    ]
    occ.fragment(parts[:1], parts[1:])
    occ.synchronize()
    if groups:
        face = gmsh.model.getEntitiesInBoundingBox(-0.1, -0.1, -0.1, 0.1, 1.1, 1.1, dimension - 1)[0][1]
        for d, tags, name in (
            (dimension, [1], "Left"),
            (dimension, [1, 2], "both"),
            (dimension - 1, [sign * face], base),
        ):
            gmsh.model.addPhysicalGroup(d, tags, name=name)
    if boxes:
        gmsh.model.mesh.setTransfiniteAutomatic(parts[:1] if boxes == "half" else [])
    gmsh.model.mesh.generate(dimension)
    if partitions:
        gmsh.model.mesh.partition(partitions)
    gmsh.write(str(path))
    gmsh.finalize()
    return path


def bricks(counts=(2, 1, 1), **fields):
    """Unit cubes, as meshio holds them. x runs fastest."""
    points = np.indices(np.add(counts, 1)).T
    number = np.arange(points.size // 3).reshape(points.shape[:3])
    corners = [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 0, 1), (1, 0, 1), (1, 1, 1), (0, 1, 1)]
    nx, ny, nz = counts
    cells = np.column_stack([number[z : z + nz, y : y + ny, x : x + nx].ravel() for x, y, z in corners])
    data = {name: [np.asarray(values)] for name, values in fields.items()}
    return meshio.Mesh(points.reshape(-1, 3).astype(float), [("hexahedron", cells)], cell_data=data)


def deck(grid, element="C3D8"):
    """The Abaqus cards of a meshio mesh's nodes and first block."""
    tables = {
        "*Node": grid.points.tolist(),
        f"*Element, type={element}, elset=solid": (grid.cells[0].data + 1).tolist(),
    }
    return "".join(
        card + "".join(f"\n{n}, {str(row)[1:-1]}" for n, row in enumerate(rows, 1)) + "\n"
        for card, rows in tables.items()
    )


def centres(domain, name):
    return mesh.compute_midpoints(domain.mesh, domain.mesh.topology.dim, domain.cells(name))
