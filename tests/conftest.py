import os
from pathlib import Path

import matplotlib as mpl
import pytest
import torch
from hypothesis import settings

import tom

mpl.use("agg")
settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")
if "PYTEST_XDIST_WORKER" in os.environ:  # the workers already fill the cores
    torch.set_num_threads(1)
    os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(scope="session")
def cases():
    return Path(__file__).parent / "cases"


@pytest.fixture(scope="session")
def walks(cases):
    return tom.load_study(cases / "goals")


@pytest.fixture(scope="session")
def robots(cases):
    return tom.load_study(cases / "robots")


@pytest.fixture(scope="session")
def reversal(robots):
    """Four trials that favour red, and then a decisive one for blue."""
    return robots.select([trial.id for trial in robots.agents["robot8"]])


@pytest.fixture(scope="session")
def human_data():
    if "TOM_DATA" not in os.environ:
        pytest.skip("set TOM_DATA to the folder of public human data")
    return Path(os.environ["TOM_DATA"])
