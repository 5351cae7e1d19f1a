"""A column and an arch, whose outcome must not depend on the number of ranks. Prints it as JSON."""

import json
import sys
from pathlib import Path

from mpi4py import MPI

sys.path.insert(0, str(Path(__file__).parents[1]))
from structures import EULER, Arch, Column, critical_load

column = Column(2.7 * EULER, lean=0.03)
column.problem.solve()
results = {"tip": column.tip().tolist(), "column": critical_load(Column(2.7 * EULER)), "arch": critical_load(Arch(1.5))}
if MPI.COMM_WORLD.rank == 0:
    print(json.dumps(results))
