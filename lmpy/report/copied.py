"""An attribute that hands out copies, so that editing what a result returned changes no later answer."""

from typing import Generic, TypeVar

import pandas as pd

T = TypeVar("T", bound=pd.DataFrame | pd.Series | None)


class Copied(Generic[T]):
    """Declared in a class as `table: Copied[pd.DataFrame] = Copied()`, and then set like any attribute."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, result: object, value: T) -> None:
        vars(result)[self._name] = value

    def __get__(self, result: object, owner: type) -> T:
        if result is None:  # This tells a dataclass that the field has no default.
            raise AttributeError(self._name)
        value = vars(result)[self._name]
        if value is not None:
            value = value.copy()
            for axis in ("index", "columns")[: value.ndim]:  # pandas shares the labels even in a deep copy.
                setattr(value, axis, getattr(value, axis).copy(deep=True))
        return value
