import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import tom
from tom.simulators import MDP, MOVES, NotConverged, grid_mdp, q_learning, rollout, value_iteration


def random_mdp(seed, states=7, actions=3, outcomes=2):
    generator = torch.Generator().manual_seed(seed)
    successors = torch.randint(states, (outcomes, actions, states), generator=generator)
    successors[0, 0] = (torch.arange(states) - 1).clamp(min=0)  # a way to the end from everywhere
    chances = torch.rand(successors.shape, generator=generator, dtype=torch.float64).softmax(0)
    return MDP(successors, -torch.rand(actions, states, 2, generator=generator, dtype=torch.float64), chances)


def ends(mdp, *states):
    return torch.isin(torch.arange(mdp.n_states), torch.tensor(states))[:, None]


@given(st.integers(0, 1000), st.sampled_from([0.8, 1.0]), st.sampled_from([2.0, math.inf]))
def test_value_iteration_equals_a_dense_loop(seed, discount, beta):
    mdp = random_mdp(seed)
    dense = (torch.nn.functional.one_hot(mdp.successors, 7) * mdp.probabilities[..., None]).sum(0).numpy()
    values, rewards = np.zeros((7, 2)), mdp.rewards.numpy()
    for _ in range(3000):
        q = rewards + discount * dense @ values
        values = q.max(0) if beta == math.inf else np.log(np.exp(beta * q).mean(0)) / beta
        values[0] = 1.0
    assert value_iteration(mdp, ends(mdp, 0), 1.0, discount=discount, beta=beta).numpy() == pytest.approx(
        values, abs=1e-7
    )


def test_joined_mdps_are_solved_as_if_apart():
    parts = [random_mdp(1), grid_mdp([["...", ".#."]], ["up", "left", "stay"]), random_mdp(2, outcomes=3)]
    together = MDP.join(parts)
    apart = [value_iteration(part, ends(part, 0)).expand(-1, 2) for part in parts]
    assert torch.allclose(value_iteration(together, ends(together, 0, 7, 13)), torch.cat(apart))


def test_a_state_that_may_never_end_is_hopeless():
    # State 1 can only gamble between the end and the trap. State 3 may gamble too, or pay more and be sure.
    successors = torch.tensor([[[0, 0, 2, 0], [0, 0, 2, 0]], [[0, 2, 2, 2], [0, 2, 2, 3]]])
    mdp = MDP(successors, torch.tensor([[-1.0], [-5.0]]).double(), torch.full((2, 2, 4), 0.5))
    assert value_iteration(mdp, ends(mdp, 0))[:, 0].tolist() == pytest.approx([0, -math.inf, -math.inf, -10])


def test_a_loop_that_pays_for_ever_is_reported(monkeypatch):
    monkeypatch.setattr("tom.simulators.planning.EXTRA_SWEEPS", 100)
    mdp = MDP(torch.tensor([[0, 0], [0, 1]]), torch.ones(1, 1))
    with pytest.raises(NotConverged):
        value_iteration(mdp, ends(mdp, 0))


@pytest.mark.parametrize("beta", [1.3, math.inf])
def test_gradients_match_finite_differences(beta):
    mdp = random_mdp(3)

    def values(rewards, payoff):
        return value_iteration(MDP(mdp.successors, rewards, mdp.probabilities), ends(mdp, 0), payoff, beta=beta)

    inputs = mdp.rewards.clone().requires_grad_(), torch.ones(2, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(values, inputs, eps=1e-5, atol=1e-4, fast_mode=True)


def test_a_long_maze_is_solved_exactly():
    rows = ["." * 60 if r % 2 == 0 else ("#" * 59 + ".")[:: 1 if r % 4 == 1 else -1] for r in range(61)]
    mdp = grid_mdp([rows])
    assert value_iteration(mdp, ends(mdp, 0))[-1] == -(31 * 59 + 60)


def test_grids_of_different_sizes_follow_the_rules_of_movement():
    worlds = [tom.random_world(size, walls=0.3, seed=size)[0] for size in (3, 5, 4)]
    worlds.append(tom.World(map=[".", "."], goals={"a": (0, 0)}))
    mdp, first = grid_mdp([world.map for world in worlds], list(MOVES)), 0
    for world in worlds:
        for state, cell in enumerate(world.cells(range(world.size))):
            if not world.fault(cell):
                expected = [first + world.state(world.after(cell, move)) for move in MOVES]
                assert mdp.successors[0, :, first + state].tolist() == expected
        first += world.size


def test_rollouts_follow_the_policy_and_the_dynamics():
    mdp, n = grid_mdp([["..."]], ["left", "right"], slip=0.2), 20_000
    paths = rollout(
        mdp,
        lambda _, walkers: torch.tensor([[0.25], [0.75]]).expand(-1, len(walkers)),
        torch.ones(n, dtype=torch.long),
        3,
        done=lambda state, _: state == 2,
        generator=torch.Generator().manual_seed(0),
    )
    assert (paths[:, 1] == 2).double().mean() == pytest.approx(0.8 * 0.75 + 0.1, abs=0.01)
    assert (paths[paths[:, 1] == 2, 2:] == -1).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((torch.tensor([[0, 2]]), torch.zeros(1, 1)), "states from 0 to 1"),
        ((torch.zeros(2, 1, 2, dtype=torch.long), torch.zeros(1, 1), torch.full((2, 1, 2), 0.4)), "sum to 1"),
        ((torch.zeros(2, 1, 2, dtype=torch.long), torch.zeros(1, 1)), "successors must be"),
    ],
)
def test_bad_tables_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        MDP(*arguments)


@pytest.mark.parametrize(("slip", "discount", "tolerance"), [(0.0, 1.0, 1e-6), (0.0, 0.9, 1e-4), (0.1, 1.0, 0.05)])
def test_each_q_learner_reaches_its_own_optimal_values(slip, discount, tolerance):
    mdp = grid_mdp([[".....", ".###.", ".....", "####.", "..#.."]], slip=slip)  # with a pocket that has no way out
    terminal, payoff = ends(mdp, 0, 24), torch.zeros(25, 3, dtype=torch.float64)
    payoff[0], payoff[24] = torch.tensor([20.0, 0, 5]), torch.tensor([0, 20.0, 5])
    generator = torch.Generator().manual_seed(0)
    learned = q_learning(mdp, terminal, payoff, discount=discount, tolerance=tolerance, generator=generator)
    optimal = value_iteration(mdp, terminal, payoff, discount=discount)
    assert learned.error.max() <= tolerance
    assert torch.allclose(learned.q.amax(0), optimal, atol=10 * tolerance)


def test_q_learning_that_was_cut_short_says_so():
    mdp = grid_mdp([["." * 10] * 10])
    learned = q_learning(mdp, ends(mdp, 0), 20.0, steps=500, generator=torch.Generator().manual_seed(0))
    assert learned.steps == 500
    assert learned.error[0] > 0.5
