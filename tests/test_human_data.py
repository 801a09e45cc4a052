"""The headline figures, on the public data."""

import numpy as np
import pandas as pd
import pytest
from test_command_line import run, words

import tom


def test_clones_of_real_walkers_beat_the_targets(human_data, tmp_path):
    every_fifth = ",".join(f"p{n:03}" for n in range(5, 189, 5))
    run("clone", human_data / "yu2024_navigation", "--test-participants", every_fifth, "--out", tmp_path)
    moves = pd.read_csv(tmp_path / "predictions.csv")
    assert len(moves) == 4099
    assert -np.log(moves["probability"]).mean() <= 0.255
    assert moves["top"].mean() >= 0.9


def test_observers_fitted_to_real_guesses_mix_and_beat_the_unfitted_one(human_data):
    result = tom.fit(human_data / "yu2024_goal_guesses")
    table = result.comparison().set_index("model")
    assert table["r_hat"].max() <= 1.01
    assert table.loc["standard-unfitted", "r"] == pytest.approx(0.76, abs=0.01)
    assert table.loc["selected", "r"] > 0.8
    assert result.ceiling["agreement"] == pytest.approx(0.724, abs=0.001)


def test_the_study_prints_the_papers_figures_beside_ours(human_data, tmp_path):
    assert "tom data yu2024" in run("study", "beliefs-data", "--out", tmp_path, fails=True).stderr
    run("study", "beliefs-data", "--data", human_data, "--out", tmp_path)
    assert pd.read_csv(tmp_path / "table_3.csv").loc[0, ["test", "paper_test"]].tolist() == pytest.approx(
        [0.779, 0.713], abs=1e-3
    )
    assert list(pd.read_csv(tmp_path / "predictions.csv")) == ["model", "trial", "question", "item", "predicted"]
    assert "The samples differ" in words(tmp_path / "report.html")
