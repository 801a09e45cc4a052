"""A theory-of-mind engine. Start with `load_study`, `infer_goals` and `infer_preferences`."""

import lazy_loader

# The public names are listed in __init__.pyi, and each is imported on first use: torch alone takes a second.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
