"""Totals over rows that are on the workers of a Dask cluster. Dask does all the scheduling."""

from graphnn.training.cluster.data import ClusterData

__all__ = ["ClusterData"]
