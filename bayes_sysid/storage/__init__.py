"""A posterior in one netCDF file."""

from bayes_sysid.storage.netcdf import FORMAT_VERSION, load, save

__all__ = ["FORMAT_VERSION", "load", "save"]
