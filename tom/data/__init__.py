"""Worlds, trials and studies, and the files that hold them."""
