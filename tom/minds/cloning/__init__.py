"""Behavioural level-0 models: agents that are fitted to how people move."""
