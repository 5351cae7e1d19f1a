"""Case files, and ways to run them, for the tests of `hmx run`."""

import subprocess
import time

import pandas as pd
from mpi4py import MPI
from support import command

from hmx_material.fem.case import Case
from hmx_material.fem.case.build import Body, read_domain
from hmx_material.fem.case.models import load_models

STATIC = """
[mesh]
box = ["2 mm", "0.1 cm", "1000 um"]
cells = [2, 1, 1]
degree = 2
[[material]]
neo_hookean = { shear_modulus = "4000 MPa", bulk_modulus = "11 GPa", density = "1000 kg/m^3" }
[[fix]]
region = "xmin"
components = "x"
[[fix]]
region = "ymin"
components = "y"
[[fix]]
region = "zmin"
components = "z"
[[load]]
region = ["xmax", "ymax", "zmax"]
pressure = "20 kbar"
[[probe]]
name = "corner"
at = ["2 mm", "1 mm", "1 mm"]
[static]
steps = 2
[output]
pictures = false
"""
IMPACT = """
[mesh]
box = ["1 mm", "0.5 mm", "0.5 mm"]
cells = [6, 3, 3]
grains = 4
[[material]]
region = "grain*"
orientation = "random"
velocity = ["-50 m/s", 0, 0]
[[wall]]
point = [0, 0, 0]
normal = [1, 0, 0]
[[probe]]
name = "middle"
at = ["0.5 mm", "0.25 mm", "0.25 mm"]
[dynamic]
duration = "1 us"
[output]
frames = 10
samples = 10
pictures = false
"""
IMPLICIT = IMPACT.replace("[[wall]]\npoint = [0, 0, 0]\nnormal = [1, 0, 0]", '[[fix]]\nregion = "xmin"').replace(
    'duration = "1 us"', 'duration = "0.2 us"\nscheme = "implicit"\ntime_step = "20 ns"'
)


def body_of(file):
    settings = Case.read(file)
    return Body(settings, read_domain(settings, MPI.COMM_WORLD), load_models(settings))


def histories(folder):
    return pd.concat([pd.read_csv(folder / f"{name}.csv") for name in ("energy", "probes")], axis=1)


def stop_after(count):
    def progress(done, *_):
        if done == count:
            raise KeyboardInterrupt

    return progress


def signal_a_long_run(case, number, *, ranks, timeout):
    """Start `hmx run`, send it a signal once it is under way, and return its status and output."""
    file = case(IMPACT.replace('"1 us"', '"100 ms"'))
    words = command("-m", "hmx_material.cli", "run", file, ranks=ranks)
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        while not (file.parent / "case-results/energy.csv").exists():
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(number)
        output = process.communicate(timeout=timeout)[0]
    return process.returncode, output
