"""Files, streams and Dask frames as sequences of tables."""
