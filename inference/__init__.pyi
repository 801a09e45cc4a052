from .likelihood_free.black_box import BlackBox as BlackBox
from .posterior import Posterior as Posterior
from .priors import Prior as Prior
