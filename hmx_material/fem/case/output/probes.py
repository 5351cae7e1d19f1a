"""The state at chosen points of the body."""

import numpy as np
from dolfinx import fem, geometry

from hmx_material.arrays import Array
from hmx_material.errors import InputError
from hmx_material.fem.case.build import Body
from hmx_material.fem.material.elements import Elements
from hmx_material.fem.parallel import largest, together, total
from hmx_material.mechanics.tensors import ORDERS, to_voigt


class Probes:
    """Displacement and velocity are taken at the point. Stress is the mean of its cell."""

    def __init__(self, body: Body) -> None:
        self.body, mesh = body, body.mesh
        self.points = np.zeros((len(body.probes), 3))
        self.points[:, : body.dimension] = np.reshape(body.probes, (-1, body.dimension))
        self._found: dict[int, Elements] = {}
        tree = geometry.bb_tree(mesh, body.dimension, padding=1e-6 * body.materials[0].u.size) if body.probes else None
        original, owned = mesh.topology.original_cell_index, mesh.topology.index_map(body.dimension).size_local
        for index, point in enumerate(self.points):
            near = geometry.compute_collisions_points(tree, point[None]).links(0)
            near = near[near < owned]
            distances = [np.linalg.norm(geometry.compute_distance_gjk(point[None], mesh.geometry.x[nodes]))
                         for nodes in mesh.geometry.dofmaps[0][near]]  # fmt: skip
            hits = near[np.array(distances) <= 1e-6 * body.materials[0].u.size]
            # A point between cells goes to the first of them in the file, whatever the partition.
            first = -largest(body.comm, -original[hits].min(initial=2**53))
            if first == 2**53:
                raise InputError(
                    f"probe[{index + 1}].at: the point {body.probes[index].tolist()} mm is outside the mesh"
                )
            for cell in hits[original[hits] == first]:
                owner = next(material for material in body.materials if cell in material.elements.cells)
                self._found[index] = owner.elements.only(cell)

    def read(self, velocity: fem.Function | None) -> dict[str, float]:
        body, axes = self.body, "xyz"[: self.body.dimension]
        fields = {"u": (body.u, "mm")} | ({"v": (velocity, "km/s")} if velocity else {})
        names = [f"{symbol}{axis} [{unit}]" for symbol, (_, unit) in fields.items() for axis in axes]
        names += [f"sigma{ij} [GPa]" for ij in ORDERS["voigt"]] + ["pressure [GPa]", "von_mises [GPa]"]
        values: Array = np.zeros((len(self.points), len(names)))
        with together(body.comm):
            for index, cell in self._found.items():
                means = cell.means()
                at_point = [function.eval(self.points[index], cell.cells) for function, _ in fields.values()]
                stress = to_voigt(means["cauchy_stress"][0], "voigt"), means["pressure"], means["von_mises"]
                values[index] = np.concatenate([*at_point, *stress])
        columns = [f"{probe.name} {name}" for probe in body.case.probe for name in names]
        return dict(zip(columns, total(body.comm, values).ravel().tolist(), strict=True))
