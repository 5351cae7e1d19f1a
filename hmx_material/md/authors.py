"""The paper's own MD data (Vlassis, Zhao, Ma, Sewell and Sun, 2022; MIT licence), fetched from its repository."""

import os
from dataclasses import replace
from pathlib import Path

import pooch

from hmx_material.errors import InputError
from hmx_material.md.path import LoadPath
from hmx_material.md.reading.load_path import read_path

URL = (
    "https://raw.githubusercontent.com/nnvlassis/HMX-ML-Elasticity/"
    "25b6390f0984842962541c2ccbd3088f6e6d0ee1/energy_model_SE/MD_simulation_curves/"
)
OFFSET = -0.0367  # GPa: the hydrostatic stress of the authors' cell at F = I, which the paper takes as stress-free
CHECKSUMS = {
    "compression_along_x": "cd7e7316d15e78fb010265e4af8c44f56edbb824d41b4a6dbbc679d202c3b0f6",
    "compression_along_y": "76e50cc477618554cdd2fa5565ffa5dee183116f3dd1872533ac9971c8448d66",
    "compression_along_y_and_z": "414ef805b7581434ba43798ed1238f708e14b996bc78e57634b9ca3655cff3bd",
    "compression_along_z": "1aad8bad62094b73ccd0b9c03f0eb53aa5a37f5826d310638aef372cb12cff97",
    "shear_along_neg_xy": "5a824a57a39f2e14fd93ab200b1407db43fc62e318286ab9259a10db2ef1b7fb",
    "shear_along_neg_xz": "035e68058d2fc5720e635a6d5eac77100bc3f9cab2cc015468fcf986ce3cdc1e",
    "shear_along_neg_yz": "ab1fd3221f9bb6b972c9953988fb45f1c125325695dcbba0252d380fa91b688f",
    "shear_along_xy": "efec95b71be603611d28b80a04d3eb1f91447ecaf74da6e9298a42abf3958686",
    "shear_along_xz": "9480d8a68e3ddcb7530f008ed616f517475d1549cc0161ea309b005cecbc8f64",
    "shear_along_yz": "88ac1d509e240aad6c703ffef24aeba39102f57688ab963972a3c0af295e3977",
    "tension_along_x": "b81f1cb5f906000f161bacbe364cfd16106e278e8606cfced333c723b56e221d",
    "tension_along_y": "89e6c9f4314418bd452cc3b1ac768dab71a9d290d7ee8982f54777c2eb0c6f54",
    "tension_along_z": "123a3045da858983c2e3d9c0202709ba228dcd778c22af5da01f24cf8313066c",
}


def _folder() -> Path:
    return Path(os.environ.get("HMX_DATA") or pooch.os_cache("hmx-material")).expanduser()


def _file(name: str) -> Path:
    return _folder() / f"{name}_Data_noisy_SE.csv"


def is_local() -> bool:
    """Whether the files can be read without a download."""
    return all(_file(name).is_file() for name in CHECKSUMS)


def fetch(name: str) -> Path:
    """One path's file, checksummed: from the folder that $HMX_DATA names, else downloaded once into the cache."""
    file = _file(name)
    if os.environ.get("HMX_DATA"):
        if not file.is_file():
            raise InputError(f"HMX_DATA names {file.parent}, which has no {file.name}")
        if pooch.file_hash(str(file)) != CHECKSUMS[name]:
            raise InputError(f"{file} is not the authors' file: its checksum differs")
        return file
    try:
        return Path(pooch.retrieve(URL + file.name, CHECKSUMS[name], fname=file.name, path=file.parent))
    except ValueError:
        raise InputError(f"the download of {file.name} is not the authors' file: its checksum differs") from None
    except OSError as error:
        raise InputError(
            f"cannot download {URL}{file.name} ({type(error).__name__}). "
            "Without a network, set HMX_DATA to a folder that holds the files"
        ) from None


def authors_paths() -> list[LoadPath]:
    """Thirteen of the paper's fifteen paths, as recorded: rows 10 fs apart, with `OFFSET` still in them."""
    return [replace(read_path(fetch(name)), name=name) for name in CHECKSUMS]
