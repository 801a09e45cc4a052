import pandas as pd
import pytest
import torch
from test_cloning import simulated_walks

import tom

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@needs_gpu
@pytest.mark.parametrize("agent", ["boltzmann", "maxent"])
def test_exact_results_are_the_same_on_a_gpu(walks, reversal, agent):
    for infer, study in ((tom.infer_goals, walks), (tom.infer_preferences, reversal)):
        pd.testing.assert_frame_equal(*(infer(study, agent=agent, device=device).table() for device in ("cpu", "cuda")))


@needs_gpu
@pytest.mark.parametrize(("agent", "method"), [("boltzmann", "bolfi"), ("boltzmann", "abc"), ("q-learning", "bolfi")])
def test_simulated_results_on_a_gpu_agree_with_exact(reversal, tmp_path, agent, method):
    result = tom.infer_preferences(reversal, agent=agent, method=method, device="cuda")
    exact = tom.infer_preferences(reversal, device="cpu")
    assert result.table()["p_best"].to_numpy() == pytest.approx(exact.table()["p_best"].to_numpy(), abs=0.06)
    result.save(tmp_path)
    pd.testing.assert_frame_equal(
        tom.load_posterior(tmp_path / "posterior.nc", device="cpu").summary(), result.posterior().summary()
    )


@pytest.mark.parametrize(
    ("agent", "method"), [("maxent", "exact"), ("q-learning", tom.Bolfi(points=20)), ("boltzmann", tom.Abc(points=50))]
)
def test_no_tensor_is_made_without_naming_its_device(walks, reversal, agent, method):
    """With the default device set to one that holds no data, any tensor that relies on the default fails."""
    study = reversal.select(["t8_5"])

    def work():
        goals = tom.infer_goals(walks, switch=0.1, device="cpu")
        preferences = tom.infer_preferences(study, agent=agent, method=method, device="cpu")
        return goals.next_moves(), preferences.table(), preferences.posterior().simulation_error()

    with torch.device("meta"):
        strict = work()
    for pair in zip(strict, work(), strict=True):
        pd.testing.assert_frame_equal(*pair)


def human_results(walks, device):
    ratings = tom.simulate_ratings(walks, kind="likert", participants=4, about="goals", device="cpu")
    fitted = tom.fit(walks, ratings, about="goals", models=["behavioural", "distance-only"], folds=3, device=device)
    return fitted.predictions(), tom.infer_goals(walks, agent="human", device=device).table()


@needs_gpu
@pytest.mark.filterwarnings("ignore:.*diagonal")
def test_clones_and_fits_are_the_same_on_a_gpu(walks):
    for pair in zip(human_results(walks, "cpu"), human_results(walks, "cuda"), strict=True):
        pd.testing.assert_frame_equal(*pair, atol=0.01)
    cpu, gpu = (tom.clone(simulated_walks(), device=device).comparison()["nats"] for device in ("cpu", "cuda"))
    assert gpu[:2].tolist() == pytest.approx(cpu[:2].tolist(), abs=0.03)


@pytest.mark.filterwarnings("ignore:.*diagonal")
def test_cloning_and_fitting_name_their_device(walks):
    study = simulated_walks(people=4, sizes=(5,))
    with torch.device("meta"):
        strict = tom.clone(study, device="cpu").predictions(), *human_results(walks, "cpu")
    for pair in zip(strict, (tom.clone(study, device="cpu").predictions(), *human_results(walks, "cpu")), strict=True):
        pd.testing.assert_frame_equal(*pair)
