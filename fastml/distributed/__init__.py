"""Train on a Dask cluster, with the same result as on one machine."""

from fastml.runtime._extras import needs

with needs("dask[array,dataframe,distributed]", "training on a cluster"):
    from fastml.distributed._fitting import fit, tune_alpha
    from fastml.distributed._prediction import predict

__all__ = ["fit", "predict", "tune_alpha"]
