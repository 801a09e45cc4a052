import math

import arviz_stats
import nbclient
import nbformat
import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine
from pyro.infer import Predictive, TraceEnum_ELBO
from reference import along, corridor, study_of

import tom
from tom.inference.pyro_tools import seeded


@pytest.mark.parametrize("switch", [0.0, 0.2])
def test_enumeration_equals_the_fast_path(walks, switch):
    model, fast = tom.GoalModel(walks, beta=0.7, switch=switch), tom.infer_goals(walks, beta=0.7, switch=switch)
    elbo = TraceEnum_ELBO(max_plate_nesting=1)
    marginals = elbo.compute_marginals(model, lambda: None)["goal"].probs
    for row, name in zip(marginals, walks.trials, strict=True):
        expected = fast.belief(name).iloc[-1].to_numpy()
        assert row[: len(expected)].numpy() == pytest.approx(expected, abs=1e-9)
    assert -elbo.loss(model, lambda: None) == pytest.approx(fast.summary()["log_evidence"].sum())


def test_nuts_over_beta_agrees_with_the_fast_path_and_loo_runs(walks):
    prior = tom.LogUniform(0.3, 5)
    one_agent = tom.Study(walks.worlds.values(), [trial.model_copy(update={"agent": "one"}) for trial in walks])
    fast = tom.infer_goals(one_agent, beta=prior).summary()
    tree = tom.run_nuts(tom.GoalModel(walks, beta=prior), chains=2, draws=200, warmup=100)
    assert float(tree.posterior["beta"].mean()) == pytest.approx(fast["beta_mean"].iloc[-1], abs=0.04)
    assert float((tree.posterior["goal"].sel(trial="past_near") == 1).mean()) == pytest.approx(
        fast["probability"].iloc[-1], abs=0.03
    )

    first = tom.infer_goals(walks, beta=float(tree.posterior["beta"][0, 0])).summary()["log_evidence"]
    assert tree.log_likelihood["path"][0, 0].to_numpy() == pytest.approx(first.to_numpy())
    assert first.sum() - 10 < arviz_stats.loo(tree).elpd < first.sum() + 10


@pytest.mark.parametrize("method", ["exact", "bolfi"])
def test_nuts_over_rewards_agrees_with_the_fast_path(reversal, method):
    result = tom.infer_preferences(reversal.select(["t8_1", "t8_5"]), method=method, beta=1)
    rewards = tom.run_nuts(result.model(), chains=1, draws=300, warmup=120).posterior["reward"]
    margin, draws = rewards.sel(goal="blue") - rewards.sel(goal="red"), result.posterior().sample()
    assert float(margin.mean()) == pytest.approx((draws["blue"] - draws["red"]).mean(), abs=0.35)
    assert float(margin.std()) == pytest.approx((draws["blue"] - draws["red"]).std(), rel=0.2)


@pytest.mark.parametrize("method", ["exact", "bolfi"])
def test_the_models_have_the_posteriors_density(reversal, method):
    result = tom.infer_preferences(reversal, method=method)
    at, posterior = torch.tensor([[9.0, 11.5]]).double(), result.posterior()
    expected = posterior.log_prob({"red": 9.0, "blue": 11.5}) + posterior.evidence.sum()
    for model, values in [
        (result.model(), {"reward": at}),
        (posterior.pyro_model, {"red": at[0, 0], "blue": at[0, 1]}),
    ]:
        assert float(poutine.trace(poutine.condition(model, values)).get_trace().log_prob_sum()) == pytest.approx(
            expected
        )


@pytest.mark.parametrize("agent", [tom.MaxEnt(), tom.Boltzmann(lapse=0.0), tom.Boltzmann(discount=0.9)])
def test_gradients_are_right_even_with_goals_out_of_reach(walks, reversal, agent):
    def density(model_class, study, beta, **fixed):
        model = poutine.condition(model_class(study, agent=agent, beta=beta), fixed)
        return poutine.trace(model).get_trace().log_prob_sum()

    beta, reward = torch.tensor(1.2).double().requires_grad_(), torch.tensor([[9.0, 11.3]]).double().requires_grad_()
    corridor_walk, one_trial = walks.select(["past_near"]), reversal.select(["t8_5"])
    assert torch.autograd.gradcheck(
        lambda b: density(tom.GoalModel, corridor_walk, b, goal=torch.tensor([1])), [beta], check_undefined_grad=False
    )
    assert torch.autograd.gradcheck(
        lambda b, r: density(tom.PreferenceModel, one_trial, b, reward=r), [beta, reward], check_undefined_grad=False
    )


def test_forward_samples_of_a_switching_agent_match_its_likelihood():
    world, n = corridor(9, a=0, b=8), 4000
    model = tom.GoalModel(study_of(world, *[along(4, 5, 4, 3)] * n, along(4, 3)), switch=0.4, prior={"a": 1, "b": 3})
    with seeded(0):
        drawn = model(observed=False)
    paths = [trial.path for trial in model.to_study(drawn["path"])]
    assert len(paths[-1]) == 2
    turned = torch.tensor([path == tuple(along(4, 5, 6, 5)) for path in paths])
    fast = tom.infer_goals(study_of(world, along(4, 5, 6, 5)), switch=0.4, prior={"a": 1, "b": 3})
    assert turned.sum() / n == pytest.approx(math.exp(fast.summary()["log_evidence"][0]), abs=0.015)
    assert drawn["goal"][turned].double().mean() == pytest.approx(fast.belief("t1")["b"].iloc[-1], abs=0.06)


def test_the_likelihood_free_model_runs_its_simulator_forward(reversal):
    result = tom.infer_preferences(reversal.select(["t8_5"]), agent=tom.QLearner(beta=5), method=tom.Bolfi(points=20))
    model, goals = result.model(), reversal.worlds["w8_5"].goals
    for goal, reward in [("red", [[20.0, 0.0]]), ("blue", [[0.0, 20.0]])]:
        with seeded(0):
            paths = Predictive(poutine.condition(model, {"reward": torch.tensor(reward)}), num_samples=2)(
                observed=False
            )["path"]
        assert [model.to_study(one).trials["t8_5"].path[-1] for one in paths] == [goals[goal]] * 2


def test_surrogates_refuse_an_agent_that_they_would_ignore(reversal):
    model = tom.infer_preferences(reversal.select(["t8_5"]), method="bolfi").model()
    with pytest.raises(tom.InputError, match="learned for one agent model"):
        model(agent=tom.Boltzmann(beta=9.0))


def test_a_user_can_extend_a_model():
    goals = tom.GoalModel(study_of(corridor(5, a=0, b=4), along(2)))

    def with_a_witness():
        trust = pyro.sample("trust", dist.Uniform(0.7, 0.9))
        goal = goals()["goal"]
        with goals.plate:
            pyro.sample("says_b", dist.Bernoulli(torch.where(goal == 1, trust, 1 - trust)), obs=torch.ones(1))

    tree = tom.run_nuts(with_a_witness, chains=1, draws=400, warmup=30)
    assert float(tree.posterior["goal"].mean()) == pytest.approx(0.8, abs=0.06)
    assert tree.log_likelihood["path_says_b"].to_numpy() == pytest.approx(math.log(0.5))


def test_sampling_leaves_the_global_generator_alone():
    before, model = torch.get_rng_state(), tom.Posterior({"a": (0, 1)}).pyro_model
    first, second = (tom.run_nuts(model, chains=1, draws=10, warmup=10).posterior["a"] for _ in range(2))
    assert torch.equal(torch.get_rng_state(), before)
    assert np.array_equal(first, second)


def test_four_chains_finish_inside_a_notebook(cases):
    code = f"""
import tom
study = tom.load_study({str(cases / "goals")!r}).select(["t1"])
print(dict(tom.run_nuts(tom.GoalModel(study, beta=tom.LogNormal(0, 1)), draws=20, warmup=20).posterior["beta"].sizes))
"""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    nbclient.execute(notebook, timeout=300)
    assert "{'chain': 4, 'draw': 20}" in str(notebook.cells[0].outputs)
