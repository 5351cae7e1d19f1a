"""Train the paper's models M1 to M4 (Eq. 8, 9, 10 and 14), with a checkpoint from which an interrupted run resumes."""

import hashlib
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from hmx_material.console import Progress
from hmx_material.container import Format
from hmx_material.errors import InputError, SolveError
from hmx_material.learn.calculus import energy_and_stress, stress_and_tangent
from hmx_material.learn.paper.invariance import Turns
from hmx_material.learn.paper.network import PaperEnergy
from hmx_material.learn.samples import Samples
from hmx_material.md.recipe import PaperNetwork, Recipe
from hmx_material.md.sources import Dataset
from hmx_material.mechanics.symmetry import rotations
from hmx_material.model import Network, load
from hmx_material.model.inputs import InputName

CHECKPOINT = Format("hmx-material training checkpoint", version=1)
_WATCHED_ROWS = 1024  # on which the invariance curves are measured


@dataclass
class History:
    """The curves of Figures 5 to 7, a row for each epoch, and the best epoch so far."""

    curves: list[dict[str, float]] = field(default_factory=list)
    seconds: float = 0.0
    best_epoch: int = 0
    best_loss: float = np.inf


class _Trainer:
    """Every loss is a mean square in the scaled units of `PaperEnergy`."""

    def __init__(self, recipe: Recipe, options: PaperNetwork, datasets: list[Dataset], device: str) -> None:
        self.options = options
        self.seed = recipe.seed
        self.group = rotations(recipe.crystal.symmetry)
        samples = Samples.of(datasets, "second-piola" if options.pair == "S-E" else "first-piola")
        stress = float(samples.stress.max() - samples.stress.min())
        samples = replace(samples, noise=stress * samples.noise / samples.noise.mean())
        generator = torch.Generator().manual_seed(recipe.seed)
        inputs: InputName = "green" if options.pair == "S-E" else "gradient"
        self.energy = PaperEnergy(inputs, options.width, samples.F, stress, generator)
        if options.start_from:
            self.energy.continue_from(load(options.start_from).network)
        # What the run must share with a checkpoint to continue from it; a longer run may continue a shorter one.
        settings = (
            f"{options.model_dump_json(exclude={'epochs', 'start_from'})} {recipe.seed} {recipe.crystal.symmetry}"
        )
        numbers = (samples.F, samples.stress, samples.noise, *self.energy.parameters())
        self.identity = hashlib.sha256(
            settings.encode() + b"".join(part.detach().float().numpy().tobytes() for part in numbers)
        ).hexdigest()

        self.energy.to(device, torch.float32)  # as in Keras
        samples = samples[torch.randperm(len(samples), generator=generator)].to(device, torch.float32)
        split = max(1, min(round(options.training_share * len(samples)), len(samples) - 1))
        self.training = samples[:split]
        self.validation = samples[split:]
        self.reference = torch.eye(3, device=device)[None]
        self.optimiser = torch.optim.NAdam(self.energy.parameters(), lr=1e-3, eps=1e-7, foreach=True)
        self.keep_as_best()

    def keep_as_best(self) -> None:
        self.best = {name: value.clone() for name, value in self.energy.state_dict().items()}

    def _turns(self, constraint: str, count: int, rng: np.random.Generator) -> Turns | None:
        if constraint == "frame":
            return Turns.of_frame(count, self.options.rotation, rng).to(self.reference)
        return Turns.of_crystal(count, self.group, rng).to(self.reference) if constraint == "symmetry" else None

    def _terms(self, batch: Samples, turns: Turns | None, create_graph: bool) -> dict[str, Tensor]:
        n = len(batch)
        stress = self.energy.stress
        strain = self.energy.strain
        F = torch.cat([self.reference, batch.F, *([turns(batch.F)] if turns else [])])
        psi, P = energy_and_stress(self.energy, F, create_graph=create_graph)
        terms = {
            "stress": batch.misfit(batch.measure(P[1 : n + 1])).square().mean(),
            "reference_energy": (psi[0] / (stress * strain)).square(),
            "reference_stress": (P[0] / stress).square().mean(),
        }
        if turns:
            rows = slice(min(self.options.tangent_rows, n))
            pairs = torch.cat([batch.F[rows], F[n + 1 :][rows]])
            A, turned_A = stress_and_tangent(self.energy, pairs, create_graph=create_graph)[1].chunk(2)
            terms |= {
                "turned_energy": (psi[n + 1 :] - psi[1 : n + 1]).square().mean() / (stress * strain) ** 2,
                "turned_stress": (P[n + 1 :] - turns(P[1 : n + 1])).square().mean() / stress**2,
                "turned_tangent": (turned_A - turns[rows].tangent(A)).square().mean() * (strain / stress) ** 2,
            }
        return terms

    def _loss(self, terms: dict[str, Tensor]) -> Tensor:
        loss = terms["stress"] + terms["reference_energy"] + terms["reference_stress"]
        for name in ("energy", "stress", "tangent") if "turned_energy" in terms else ():
            loss = loss + getattr(self.options, f"{name}_weight") * terms[f"turned_{name}"]
        return loss

    def _train(self, rng: np.random.Generator) -> float:
        """One step on each batch. Returns the mean stress loss."""
        shuffled = self.training[torch.tensor(rng.permutation(len(self.training)))]
        turns = self._turns(self.options.constraint, len(shuffled), rng)
        total = self.reference.new_zeros(())
        for start in range(0, len(shuffled), self.options.batch):
            rows = slice(start, start + self.options.batch)
            terms = self._terms(shuffled[rows], turns[rows] if turns else None, create_graph=True)
            self.optimiser.zero_grad()
            self._loss(terms).backward(inputs=list(self.energy.parameters()))
            self.optimiser.step()
            total += terms["stress"].detach() * len(shuffled[rows]) / len(shuffled)
        return float(total)

    def _measure(self, batch: Samples, turns: Turns | None) -> dict[str, float]:
        return {name: float(term.detach()) for name, term in self._terms(batch, turns, create_graph=False).items()}

    def _validation_terms(self) -> dict[str, float]:
        """Those that need no turn, over all the validation rows."""
        parts = [self.validation[start : start + 2048] for start in range(0, len(self.validation), 2048)]
        measured = [self._measure(part, None) for part in parts]
        sizes = [len(part) for part in parts]
        return {name: float(np.average([terms[name] for terms in measured], weights=sizes)) for name in measured[0]}

    def _invariance_terms(self, constraint: str) -> dict[str, float]:
        watched = self.validation[:_WATCHED_ROWS]
        terms = self._measure(watched, self._turns(constraint, len(watched), np.random.default_rng(0)))
        return {name: value for name, value in terms.items() if name.startswith("turned")}

    def run_epoch(self, epoch: int) -> dict[str, float]:
        """Train on every batch, and return the epoch's point on each curve."""
        training_stress = self._train(np.random.default_rng([self.seed, epoch]))
        plain = self._validation_terms()
        invariances = {constraint: self._invariance_terms(constraint) for constraint in ("frame", "symmetry")}
        trained = plain | invariances.get(self.options.constraint, {})
        point = {
            "epoch": epoch,
            "training_stress": training_stress,
            "validation_loss": float(self._loss({name: torch.tensor(value) for name, value in trained.items()})),
            "reference_energy": plain["reference_energy"],
            "reference_stress": plain["reference_stress"],
        }
        for constraint, terms in invariances.items():
            point |= {name.replace("turned", constraint): value for name, value in terms.items()}
        return point | {"validation_stress": plain["stress"]}

    def _tensors(self) -> dict[str, Tensor]:
        moments = self.optimiser.state_dict()["state"]
        return (
            {f"now/{name}": value for name, value in self.energy.state_dict().items()}
            | {f"best/{name}": value for name, value in self.best.items()}
            | {f"moments/{index}/{name}": value for index, state in moments.items() for name, value in state.items()}
        )

    def save(self, path: Path, history: History) -> None:
        arrays = {name: value.cpu().numpy() for name, value in self._tensors().items()}
        CHECKPOINT.write(path, arrays, {"identity": self.identity, "history": vars(history)})

    def restore(self, path: Path) -> History:
        stored = CHECKPOINT.read(path)
        arrays = stored.arrays
        content = stored.content
        if content["identity"] != self.identity:
            raise InputError(f"{path} is from another recipe or other data. Remove it to start afresh")

        def under(prefix: str) -> dict[str, Tensor]:
            return {key.removeprefix(prefix): torch.tensor(x) for key, x in arrays.items() if key.startswith(prefix)}

        self.energy.load_state_dict(under("now/"))
        self.best = under("best/")
        moments = {index: under(f"moments/{index}/") for index, _ in enumerate(self.energy.parameters())}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        return History(**content["history"])


def fit_paper(
    recipe: Recipe, options: PaperNetwork, datasets: list[Dataset], checkpoint: Path, device: str, progress: Progress
) -> tuple[Network, History]:
    """The network of the epoch with the least validation loss, since Nadam's fixed step never lets it settle."""
    try:
        torch.empty(1, device=device)
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"torch cannot use the device '{device}': {str(error).splitlines()[0]}") from None
    trainer = _Trainer(recipe, options, datasets, device)
    history = trainer.restore(checkpoint) if checkpoint.exists() else History()
    for epoch in range(len(history.curves) + 1, options.epochs + 1):
        start = time.process_time()
        point = trainer.run_epoch(epoch)
        history.curves.append(point)
        if not np.isfinite(point["training_stress"]):
            raise SolveError(f"training diverged in epoch {epoch}; try another seed")
        if point["validation_loss"] < history.best_loss:
            history.best_epoch = epoch
            history.best_loss = point["validation_loss"]
            trainer.keep_as_best()
        history.seconds += time.process_time() - start
        trainer.save(checkpoint, history)
        progress(
            epoch, options.epochs, f"stress error {trainer.energy.stress * point['validation_stress'] ** 0.5:.3g} GPa"
        )
    trainer.energy.load_state_dict(trainer.best)
    return trainer.energy.export(), history
