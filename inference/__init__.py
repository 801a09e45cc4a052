"""Priors, chained posteriors and likelihood-free inference. Knows nothing of grids or minds."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
