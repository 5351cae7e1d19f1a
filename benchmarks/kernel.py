"""P and A at a list of points, against each peer at its best batch size."""

from functools import partial

import numpy as np

import hmx_material as hmx
from benchmarks.timing import against, best_time, check_same, heading, row, use_cores
from hmx_material.arrays import Array
from hmx_material.files import bundled


def states(count: int) -> Array:
    return np.eye(3) + np.random.default_rng(count).uniform(-0.1, 0.1, (count, 3, 3))


def main() -> None:
    use_cores(1)
    from benchmarks.peers import BATCHES, PEERS

    shipped, paper = hmx.load(), hmx.load(bundled("training") / "paper/m2.safetensors")
    heading("One core, ns a point", "work", "points", "ours", *PEERS, "ratio", "target")
    for work, model, tangent, sizes, target in (
        ("P and A", shipped, True, (10**3, 10**4, 10**5, 10**6), 5.0),
        ("P", shipped, False, (10**3, 10**4, 10**5, 10**6), 1.5),
        ("P and A, 100 × 100 network", paper, True, (10**3, 10**5), 2.0),
    ):
        peers, sample = {}, states(8192)
        for name, make in PEERS.items():
            tuned = [make(model.network, tangent, batch) for batch in BATCHES[name]]
            peers[name] = min(tuned, key=lambda peer: best_time(partial(peer, sample), seconds=0.05))
        for F in map(states, sizes):
            ours = model.stress_and_tangent if tangent else lambda F, model=model: (model.stress(F),)
            mine, times = best_time(partial(ours, F)), {}
            for name, peer in peers.items():
                part = F[:20_000] if name == "torch.func" else F  # it works in chunks, and is far behind
                times[name] = best_time(partial(peer, part)) * len(F) / len(part)
                check_same(ours(part)[-1], peer(part)[-1], 1e-10, name)
            per_point = [1e9 * seconds / len(F) for seconds in (mine, *times.values())]
            row(work, len(F), *map(round, per_point), against(min(times.values()) / mine, at_least=target), target)

    heading("Two threads against one, 10⁶ points", "work", "ratio", "target")
    for work, call in (("P and A", shipped.stress_and_tangent), ("P", shipped.stress)):
        seconds = []
        for cores in (1, 2):
            use_cores(cores)
            seconds.append(best_time(partial(call, states(10**6)), seconds=1.5))
        row(work, against(seconds[0] / seconds[1], at_least=1.8), 1.8)
