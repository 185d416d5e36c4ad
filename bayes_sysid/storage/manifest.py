"""Objects as JSON and a few flat arrays, and back. Only the classes that are listed here are ever built."""

import math
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from bayes_sysid import kernels, noise
from bayes_sysid.data.channels import Channels
from bayes_sysid.data.record import Data
from bayes_sysid.models.families import AR, ARMA, ARMAX, ARX, BJ, OE
from bayes_sysid.models.fir import FIR
from bayes_sysid.models.polynomial import Polynomial
from bayes_sysid.posterior.contents import Centre, FitInfo, Table
from bayes_sysid.posterior.systems.ensemble import Component, SystemDraws
from bayes_sysid.posterior.systems.realisations import Realisations
from bayes_sysid.posterior.systems.transfer import Branch, Transfer
from bayes_sysid.support.lazy import Lazy
from bayes_sysid.support.types import Array

_DATACLASSES = {
    "Account": FitInfo,
    "Branch": Branch,
    "Centre": Centre,
    "Channels": Channels,
    "Realisations": Realisations,
    "Tile": Component,
    "Transfer": Transfer,
}
_MODELS = (AR, ARMA, ARMAX, ARX, BJ, FIR, OE, Polynomial)
_NOISES = (noise.ARMA, noise.StudentT, noise.White)
_KERNELS = ("CS", "DC", "DI", "HF", "SS", "TC", "Gaussian", "Laplacian", "Oscillating", "Ridge")
_POOLS = {"f": "float64", "c": "float64", "i": "int64", "u": "int64", "b": "int64"}


def _field_values(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in fields(value)}


def _model_arguments(model: Any) -> dict[str, Any]:
    arguments = model._arguments() | {"noise": model.noise, "offset": model.offset}
    return {name: value for name, value in arguments.items() if name != "kernel_a" or value is not None}


def _stable_arguments(stable: kernels.Stable) -> dict[str, Any]:
    return {"kernel": stable.kernel, "decay": stable.hyperparameters.get("decay"), "envelope": stable.envelope}


def _record_parts(record: Data) -> dict[str, Any]:
    whole = record.with_history()
    signals = {"u": whole.u, "y": whole.y, "u_before": whole.u_before, "history": len(whole) - len(record)}
    return signals | {"channels": record.channels, "notes": record.notes}


def _record(u: Any, y: Array, u_before: Any, history: int, channels: Channels, notes: tuple[str, ...]) -> Data:
    whole = Data(u=u, y=y, dt=channels.dt, u_before=u_before)
    whole.channels, whole.notes = channels, notes
    return whole[history:]


type _Recipe = tuple[type, Callable[[Any], Mapping[str, Any]], Callable[..., Any]]
"""A class, how to take an instance apart into keywords, and what builds it from them."""

_RECIPES: dict[str, _Recipe] = {
    **{tag: (kind, _field_values, kind) for tag, kind in _DATACLASSES.items()},
    "Mosaic": (SystemDraws, lambda draws: {"tiles": draws.components}, lambda tiles: SystemDraws(tiles)),
    **{f"models.{kind.__name__}": (kind, _model_arguments, kind) for kind in _MODELS},
    **{f"noise.{kind.__name__}": (kind, _field_values, kind) for kind in _NOISES},
    **{f"kernels.{n}": (getattr(kernels, n), lambda k: k.hyperparameters, getattr(kernels, n)) for n in _KERNELS},
    "kernels.Sum": (kernels.Sum, lambda kernel: {"parts": kernel.parts}, lambda parts: kernels.Sum(*parts)),
    "kernels.Stable": (kernels.Stable, _stable_arguments, kernels.Stable),
    "noise.Drift": (noise.Drift, lambda drift: {"innovations": drift.innovations}, noise.Drift),
    "Data": (Data, _record_parts, _record),
    "Lazy": (Lazy, lambda lazy: {"value": lazy.value}, Lazy.of),
    "Table": (Table, Table._asdict, Table),
}
_TAGS = {kind: tag for tag, (kind, *_) in _RECIPES.items()}


class UnstorableError(TypeError):
    """The value is of a class that no file may name."""


class Packer:
    """Turns values into JSON, and gathers the numbers of their arrays, since an HDF5 object for each would be slow."""

    def __init__(self) -> None:
        self._parts: dict[str, list[Array]] = {}
        self._sizes: dict[str, int] = {}

    def pools(self) -> dict[str, Array]:
        return {name: np.concatenate(parts, dtype=name) for name, parts in self._parts.items() if self._sizes[name]}

    def pack(self, value: Any) -> Any:
        """Every JSON object in the result has one key, which says what it holds."""
        if tag := _TAGS.get(type(value)):
            return {tag: {name: self.pack(part) for name, part in _RECIPES[tag][1](value).items()}}
        match value:
            case np.generic():
                return self.pack(value.item())
            case float() if not math.isfinite(value):
                return {"float": repr(value)}
            case None | str() | int() | float():
                return value
            case list():
                return [self.pack(item) for item in value]
            case tuple() | range():
                return {"tuple": [self.pack(item) for item in value]}
            case dict():
                return {"dict": {name: self.pack(item) for name, item in value.items()}}
            case np.ndarray() if value.dtype.kind in _POOLS:
                return {"array": self._pool(value)}
            case np.ndarray() if value.dtype.kind == "U":
                return {"strings": value.tolist()}
        raise UnstorableError(
            f"A {type(value).__name__} cannot be saved: a file holds only this package's own classes."
        )

    def model(self, model: Any) -> Any:
        """The model if it can be rebuilt, else its description."""
        try:
            return self.pack(model)
        except UnstorableError:
            return repr(model)

    def _pool(self, values: Array) -> dict[str, Any]:
        # The order in memory decides the order of sums, and so a result's last digits.
        pool, by_column = _POOLS[values.dtype.kind], values.flags.f_contiguous and not values.flags.c_contiguous
        flat = values.ravel("F" if by_column else "C")
        flat = flat.astype(complex).view(float) if values.dtype.kind == "c" else flat
        start = self._sizes.get(pool, 0)
        self._parts.setdefault(pool, []).append(flat)
        self._sizes[pool] = start + flat.size
        return {"dtype": values.dtype.name, "shape": values.shape, "order": "F" if by_column else "C", "start": start}


def unpack(node: Any, pools: Mapping[str, Array]) -> Any:
    """The inverse of `Packer.pack`."""
    if isinstance(node, list):
        return [unpack(item, pools) for item in node]
    if not isinstance(node, dict):
        return node
    [(tag, content)] = node.items()
    match tag:
        case "float":
            return float(content)
        case "tuple":
            return tuple(unpack(content, pools))
        case "strings":
            return np.array(content, str)
        case "array":
            return _array(pools, **content)
    if tag != "dict" and tag not in _RECIPES:
        raise ValueError(f"it names the unknown class {tag!r}")
    parts = {name: unpack(part, pools) for name, part in content.items()}
    return parts if tag == "dict" else _RECIPES[tag][2](**parts)


def _array(pools: Mapping[str, Array], dtype: str, shape: list[int], order: Any, start: int) -> Array:
    kind = np.dtype(dtype).kind
    flat = pools.get(_POOLS[kind], np.empty(0))[start : start + math.prod(shape) * (2 if kind == "c" else 1)]
    return (flat.view(complex) if kind == "c" else flat).astype(dtype).reshape(shape, order=order)
