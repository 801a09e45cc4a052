import numpy as np
import pytest

import tom


def test_calibration_passes_the_right_posterior_and_catches_an_overconfident_one():
    def experiment(truth, seed):
        seen, prior = np.random.default_rng(seed).normal(truth["a"], 0.5), tom.Posterior({"a": tom.Normal(0, 1)})
        return {
            name: prior.update(lambda v, sd=sd: -((v["a"] - seen) / sd).square() / 2)
            for name, sd in {"exact": 0.5, "cocky": 0.2}.items()
        }

    result = tom.calibrate({"a": tom.Normal(0, 1)}, experiment, runs=200)
    exact, cocky = result.summary().itertuples()
    assert (exact.coverage, exact.r) == pytest.approx((0.9, 0.894), abs=0.05)
    assert cocky.coverage < 0.6
    assert cocky.uniform_p < 0.001 < exact.uniform_p
    assert result.errors()["width_ratio"].item() == pytest.approx((5 / 26) ** 0.5, abs=0.005)
    assert "depart from uniform" in result.report()


def test_exact_intervals_cover_the_truth_for_simulated_robots():
    summary = tom.calibrate_preferences(methods="exact", beta=3, lapse=0, runs=200).summary()
    assert 0.85 <= summary["coverage"].mean() <= 0.95
    assert (summary["r"] > 0.5).all()


def test_bolfi_stays_close_to_exact_for_simulated_robots():
    errors = tom.calibrate_preferences(beta=3, lapse=0, runs=20).errors().iloc[0]
    assert (errors[["p_best_error", "p_best_error_95", "mean_error", "width_ratio"]] < [0.02, 0.08, 0.25, 1.2]).all()
