"""A posterior as the DataTree that ArviZ takes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from bayes_sysid.data.record import Data
from bayes_sysid.posterior.contents import Contents
from bayes_sysid.support import Array, Lazy


class _OnDemand(BackendArray):
    """A (draws, samples) array that is computed only if it is read."""

    def __init__(self, source: Lazy[Array], shape: tuple[int, ...]) -> None:
        self.source = source
        self.shape = shape
        self.dtype = np.dtype(float)

    def __getitem__(self, key: Any) -> Array:
        values = self.source.value.reshape(self.shape)
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.BASIC, values.__getitem__)

    def __deepcopy__(self, memo: dict[int, Any]) -> "_OnDemand":
        return self


def scored_outputs(data: list[Data]) -> Array:
    """Every measured sample: output by output, and within one, experiment by experiment."""
    y = np.concatenate([record.outputs for record in data]).T
    return y[~np.isnan(y)]


def as_tree(contents: Contents, replicate: Callable[[], Array]) -> xr.DataTree:
    systems, variables = contents.realised.value
    shape = (contents.info.chains, systems.size // contents.info.chains)
    index = {"chain": np.arange(shape[0]), "draw": np.arange(shape[1])}
    coords = {dim: values for table in variables.values() for dim, values in table.coords.items()}
    draws = {name: ((*index, *t.coords), t.values.reshape(shape + t.values.shape[1:])) for name, t in variables.items()}
    y = scored_outputs(contents.data)
    groups = {"posterior": xr.Dataset(draws, index | coords), "observed_data": xr.Dataset({"y": ("observation", y)})}
    if contents.sample_stats:
        groups["sample_stats"] = xr.Dataset({k: (tuple(index), v) for k, v in contents.sample_stats.items()}, index)
    for name, source in (("log_likelihood", contents.pointwise), ("posterior_predictive", Lazy(replicate))):
        if source is not None:
            values = indexing.LazilyIndexedArray(_OnDemand(source, (*shape, len(y))))
            groups[name] = xr.Dataset({"y": xr.Variable((*index, "observation"), values)}, index)
    return xr.DataTree.from_dict(groups)
