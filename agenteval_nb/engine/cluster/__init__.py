"""Running trials on Dask or another executor."""
