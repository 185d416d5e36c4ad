"""What a posterior holds, in one netCDF file."""

from bayes_sysid.storage.netcdf import FORMAT_VERSION, portable, read, write
