"""Plots, and the HTML reports that say in words what they show."""
