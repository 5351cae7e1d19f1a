"""ParaView files: one .vtu for each frame, and a .pvd that lists those written so far."""

from pathlib import Path
from typing import Any

import numpy as np
from dolfinx import fem, plot

from hmx_material.arrays import Array
from hmx_material.extras import explaining_missing_packages
from hmx_material.fem.case.build import Body
from hmx_material.fem.case.output.gather import Gatherer
from hmx_material.fem.parallel import together
from hmx_material.files import replacing


def frame_path(folder: Path, number: int) -> Path:
    return folder / "frames" / f"{number:05d}.vtu"


def _in_space(vectors: Array) -> Array:
    return np.pad(vectors, [(0, 0), (0, 3 - vectors.shape[1])])


class Frames:
    def __init__(self, body: Body, gatherer: Gatherer, folder: Path) -> None:
        self.body, self.gatherer, self.folder = body, gatherer, folder
        topology, types, _ = plot.vtk_mesh(body.space, entities=np.arange(gatherer.cells, dtype=np.int32))
        local = topology.reshape(gatherer.cells, body.space.dofmap.list.shape[1] + 1)[:, 1:]
        nodes = body.space.dofmap.index_map.local_to_global(local.ravel().astype(np.int32)).reshape(local.shape)
        cells, types = gatherer.per_cell(nodes), gatherer.per_cell(types)
        points = _in_space(gatherer.per_node(body.materials[0].u.coordinates))
        numbers = self._per_cell([np.full(len(m.elements.cells), n + 1) for n, m in enumerate(body.materials)])
        self._grid: Any = None
        with together(body.comm), explaining_missing_packages():
            if body.comm.rank == 0:
                import pyvista

                if body.space.ufl_element().degree == 1:  # VTK draws its linear cells far faster than Lagrange ones
                    linear = {"triangle": 5, "quadrilateral": 9, "tetrahedron": 10, "hexahedron": 12}
                    types[:] = linear[body.mesh.topology.cell_name()]
                connectivity = np.column_stack([np.full(len(cells), cells.shape[1]), cells]).ravel()
                self._grid = pyvista.UnstructuredGrid(connectivity, types.astype(np.uint8), points)
                self._grid.cell_data["material"] = numbers

    def _per_cell(self, parts: list[np.ndarray]) -> Any:
        values = np.empty((self.gatherer.cells, *parts[0].shape[1:]), parts[0].dtype)
        for material, part in zip(self.body.materials, parts, strict=True):
            values[material.elements.cells] = part
        return self.gatherer.per_cell(values)

    def write(self, times: list[float], velocity: fem.Function | None) -> dict[str, float]:
        """Write the last of the frames at `times`. Rank 0 gets the extremes of its stress."""
        with together(self.body.comm):
            means = [material.elements.means() for material in self.body.materials]
        cell_data = {name: self._per_cell([part[name] for part in means]) for name in means[0]}
        functions = [self.body.u, *([velocity] if velocity else [])]
        point_data = {function.name: _in_space(self.gatherer.per_node(function.x.array)) for function in functions}
        with together(self.body.comm):
            if self._grid is not None:
                self._grid.point_data.update(point_data)
                self._grid.cell_data.update({n: v.reshape(-1, 9) if v.ndim > 1 else v for n, v in cell_data.items()})
                self._save(times)
        return {name: float(cell_data[name].max(initial=-np.inf)) for name in ("pressure", "von_mises")}

    def _save(self, times: list[float]) -> None:
        from vtkmodules.vtkCommonCore import vtkCommand
        from vtkmodules.vtkIOXML import vtkXMLUnstructuredGridWriter

        path = frame_path(self.folder, len(times) - 1)
        path.parent.mkdir(exist_ok=True)
        writer = vtkXMLUnstructuredGridWriter(input_data=self._grid, encode_appended_data=False)
        writer.SetCompressorTypeToLZ4()
        writer.AddObserver(vtkCommand.ErrorEvent, lambda *_: None)  # reported below, not on the console
        with replacing(path) as scratch:
            writer.SetFileName(str(scratch))
            if not writer.Write() or writer.GetErrorCode():
                raise OSError(f"cannot write {path}; is the disk full?")
        entries = (
            f'<DataSet timestep="{t:.9g}" file="frames/{frame_path(path, n).name}"/>\n' for n, t in enumerate(times)
        )
        with replacing(self.folder / "fields.pvd") as scratch:
            scratch.write_text(f'<VTKFile type="Collection"><Collection>\n{"".join(entries)}</Collection></VTKFile>\n')
