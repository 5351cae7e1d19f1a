"""The acoustic tensor and its waves (Eq. 20 and 34). `A` is the first elasticity tensor, (..., 3, 3, 3, 3)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hmx_material.arrays import Array


class Wave(NamedTuple):
    """A plane wave along N that moves the body along m. Its modulus is (m ⊗ N) : A : (m ⊗ N), which is ρ v²."""

    modulus: Array
    m: Array
    N: Array


def hemisphere(count: int) -> Array:
    """Evenly spread unit vectors with z > 0. N and −N carry the same waves."""
    z = (np.arange(count) + 0.5) / count
    angle = np.pi * (1 + np.sqrt(5)) * np.arange(count)
    return np.stack([np.sqrt(1 - z**2) * np.cos(angle), np.sqrt(1 - z**2) * np.sin(angle), z], axis=-1)


def acoustic_tensor(A: Array, N: Array) -> Array:
    """Q_ik = A_iJkL N_J N_L."""
    return np.einsum("...iJkL,...J,...L->...ik", A, N, N)


def acoustic_tensors(A: Array, directions: Array) -> Array:
    """Q for every state in every one of the directions: (..., directions, 3, 3)."""
    dyads = (directions[:, :, None] * directions[:, None, :]).reshape(-1, 9)
    Q = A.swapaxes(-3, -2).reshape(-1, 9) @ dyads.T
    return np.moveaxis(Q.reshape(*A.shape[:-4], 3, 3, len(directions)), -1, -3)


def wave_speeds(A: Array, N: ArrayLike, density: float) -> Array:
    """The three Christoffel speeds along N, slowest first, per unit of reference length. NaN for an unstable wave."""
    direction = np.asarray(N, dtype=float)
    moduli = np.linalg.eigvalsh(acoustic_tensor(A, direction / np.linalg.norm(direction, axis=-1, keepdims=True)))
    return np.sqrt(np.where(moduli >= 0, moduli, np.nan) / density)


def symmetric_determinant(Q: Array) -> Array:
    """In closed form, which for many 3 × 3 matrices is far quicker than LAPACK."""
    a, b, c, d, e, f = (Q[..., i, j] for i, j in ((0, 0), (1, 1), (2, 2), (1, 2), (0, 2), (0, 1)))
    return a * (b * c - d * d) - b * e * e - c * f * f + 2 * d * e * f


def smallest_eigenvalue(Q: Array) -> Array:
    """Of symmetric matrices, likewise in closed form."""
    mean = (Q[..., 0, 0] + Q[..., 1, 1] + Q[..., 2, 2]) / 3
    deviator = Q.copy(order="K")
    for i in range(3):
        deviator[..., i, i] -= mean
    radius = np.sqrt(np.einsum("...ij,...ij->...", deviator, deviator) / 6)
    determinant = symmetric_determinant(deviator)
    cosine = np.clip(determinant / np.maximum(2 * radius * radius * radius, np.finfo(Q.dtype).tiny), -1, 1)
    return mean + 2 * radius * np.cos(np.arccos(cosine) / 3 + 2 * np.pi / 3)


def softest_wave(A: Array, *, directions: int = 64, sweeps: int = 3) -> Wave:
    """That of least modulus, over all unit vectors m and N, for A of shape (states, 3, 3, 3, 3).

    Its modulus is positive where the state is strongly elliptic. A scan over N is refined over m and N in turn.
    """
    cloud = hemisphere(directions)
    blocks = np.array_split(A, len(A) // 256 + 1)
    N = cloud[np.concatenate([smallest_eigenvalue(acoustic_tensors(block, cloud)).argmin(-1) for block in blocks])]
    for _ in range(sweeps):
        m = np.linalg.eigh(acoustic_tensor(A, N))[1][..., 0]
        N = np.linalg.eigh(acoustic_tensor(A.transpose(0, 2, 1, 4, 3), m))[1][..., 0]
    values, vectors = np.linalg.eigh(acoustic_tensor(A, N))
    return Wave(values[..., 0], vectors[..., 0], N)
