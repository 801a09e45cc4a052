"""Likelihood factors learned from simulations and distances alone."""
