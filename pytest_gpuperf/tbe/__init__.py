"""Capturing the shape of embedding traffic as FBGEMM TBE data configs, and replaying it. No pytest is needed."""

from .config import BatchParams, IndicesParams, PoolingParams, TBEConfig
from .replay import TBERequest
from .reporter import TBEReporter

__all__ = ["BatchParams", "IndicesParams", "PoolingParams", "TBEConfig", "TBEReporter", "TBERequest"]
