"""Objects that refuse an assignment which they would otherwise ignore."""

from typing import Any


class Sealed:
    """A base for classes that use up their arguments when they are made."""

    _sealed: frozenset[str] = frozenset()

    def _seal(self, *names: str) -> None:
        """From now on, assigning to any of `names` raises `AttributeError`."""
        self._sealed = self._sealed.union(names)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._sealed:
            kind = type(self).__name__
            raise AttributeError(f"'{name}' is fixed once a {kind} is made; make a new {kind} to change it")
        super().__setattr__(name, value)
