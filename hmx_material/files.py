"""Finding bundled files, and writing files so that a failure leaves the old one whole."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from hmx_material.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]


def bundled(folder: str) -> Path:
    """`training` or `fem_demos`: inside the package when it came from a wheel, else beside it."""
    package = Path(__file__).parent
    return package / "bundled" / folder if (package / "bundled").is_dir() else package.parent / folder


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` in one step if the block succeeds."""
    path = Path(path)
    scratch = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def refuse_to_overwrite(paths: Iterable[PathLike], overwrite: bool) -> None:
    if not overwrite and (existing := [str(path) for path in paths if Path(path).exists()]):
        raise InputError(f"{existing[0]} exists. Choose another name, or ask to overwrite it (--overwrite)")
