import GPy
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tom.inference.likelihood_free import gaussian_process
from tom.inference.likelihood_free.distances import edit, jaccard, jaccard_of_rows
from tom.inference.likelihood_free.thresholds import consistent_thresholds

paths = st.lists(st.integers(0, 9), min_size=1, max_size=8)


@given(paths, paths)
def test_batched_jaccard_equals_the_definition(a, b):
    expected = 1 - len(set(a) & set(b)) / len(set(a) | set(b))
    assert jaccard(a, b) == pytest.approx(expected)
    assert jaccard_of_rows(torch.tensor([[*a, -1, -1]]), torch.tensor(b)).item() == pytest.approx(expected)


def test_only_the_edit_distance_heeds_order():
    there, back = [(0, 0), (0, 1), (0, 2)], np.array([[0, 2], [0, 1], [0, 0]])
    assert (jaccard(there, back), edit(there, back)) == pytest.approx((0, 2 / 3))


def test_the_process_predicts_as_gpy_does_and_finds_the_direction_that_matters():
    generator = torch.Generator().manual_seed(0)
    x, new = torch.rand(100, 3, generator=generator).double().split([90, 10])
    y = (8 * (x[:, 0] - x[:, 1])).tanh() + 0.02 * torch.randn(90, generator=generator)
    process = gaussian_process.fit(x, y, torch.zeros_like(y), None, 100)

    metric = np.array(process.hyper.metric)
    kernel = GPy.kern.Matern32(3, variance=process.hyper.signal)
    model = GPy.models.GPRegression(
        x.numpy() @ metric, (y - y.mean()).numpy()[:, None], kernel, noise_var=process.hyper.noise
    )
    mean, variance = model.predict_noiseless(new.numpy() @ metric)
    assert process.mean(new).numpy() == pytest.approx(mean[:, 0] + float(y.mean()), abs=1e-5)
    assert process.predict(new)[1].numpy() == pytest.approx(variance[:, 0], abs=1e-6)
    assert abs(np.linalg.svd(metric)[0][:, 0] @ [1, -1, 0]) == pytest.approx(2**0.5, abs=0.01)


def test_the_threshold_loosens_only_while_it_tells_the_same_story():
    generator = np.random.default_rng(0)
    right = generator.choice([0.0, 0.2, 0.9], (50, 256), p=[0.05, 0.45, 0.5])
    far, near_miss = (generator.choice([0.2, 0.9], (50, 256), p=[share, 1 - share]) for share in (0, 0.5))
    assert consistent_thresholds(torch.tensor(np.vstack([right, far])))[0] == 0.2
    assert consistent_thresholds(torch.tensor(np.vstack([right, near_miss])))[0] == 0.0
