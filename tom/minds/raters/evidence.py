"""What an observer weighs: hypotheses, and the likelihood of what it saw, at many betas and lapses at once.

Goals and preferences have one form. For goals, a trial is a sequence, a step is an observation and the H hypotheses are
the goals. For preferences, an agent is a sequence, a trial is an observation and a hypothesis is a set of rewards.
"""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from tom.data.worlds import World
from tom.errors import InputError
from tom.inference.logspace import safe_log
from tom.inference.priors import Uniform

from ..agents import Agent, Optimal
from ..arena import Situation, trails
from ..behaviour import Behaviour
from ..preferences import episodes, prior_of
from ..walks import Walks
from .likelihood import Likelihood, Steps
from .panel import Panel

MOST_SETTINGS, JOINT_POINTS = 32, 1024  # of unknown costs, for goals; and of them and rewards, for preferences
POINTS = {1: 1, 2: 128, 3: 768, 4: 3840}  # sets of rewards, by the number of goals


class Evidence(ABC):
    """A study, laid out for `filtering.forward`."""

    name: str
    log_prior: Tensor  # [sequences, H]
    lengths: np.ndarray
    rows: np.ndarray  # [M] the message that holds the belief at each moment
    holds: Tensor  # [M, H, I] whether a hypothesis makes an item true
    unseen: np.ndarray  # the moments in the middle of an observation; the rest of it is an extra one, at the end
    nearness: Tensor  # [M, goals] how near the agent has come to each goal
    suits_clones: bool  # which know only grids, and rewards only where costs are known
    effort: Tensor | None = None  # [sequences, H] for goals, how far each is from the start
    goal: Tensor  # [M, I] the column there of each item

    @abstractmethod
    def _steps(self, agent: Agent) -> Iterator[Steps]: ...

    def likelihood(self, agent: Agent) -> Likelihood:
        with torch.no_grad():
            return Likelihood(self._steps(agent), int(self.lengths.sum()) + len(self.unseen), self.log_prior.shape[1])


def _distances(walks: Walks) -> Tensor:
    """`[rows, goals]`, and infinite for a goal that is out of reach or not in the world."""
    result = torch.full((len(walks.rows.state), walks.n_goals), torch.inf, dtype=torch.float64, device=walks.device)
    for batch in walks.batches:
        index, now = walks.situations(batch, walks.rows, 0)
        cost = -batch.task.routes()[now.state[:, 0]]
        result[index, : batch.task.n_draws] = cost.masked_fill(~batch.task.arena.reachable(now.state[:, 0]), torch.inf)
    return result


class GoalEvidence(Evidence):
    name = "goals"

    def __init__(self, panel: Panel) -> None:
        study, self.walks = panel.study, Walks(panel.study, panel.device)
        self.log_prior, self.lengths, self.unseen = (
            self.walks.log_prior(None),
            self.walks.rows.lengths,
            np.zeros(0, int),
        )
        self.suits_clones = all(isinstance(world, World) for world in self.walks.worlds)
        number = {name: n for n, name in enumerate(study.trials)}
        self.rows = self.walks.rows.first[panel.moments["trial"].map(number)] + panel.moments["step"].to_numpy()
        goals = []
        for trial, item in zip(panel.targets["trial"], panel.targets["item"], strict=True):
            if item not in (world := self.walks.worlds[number[trial]]).goals:
                raise InputError(
                    f"{study.place(study.trials[trial])}: {item!r} is rated, but is not a goal of its world"
                )
            goals.append(list(world.goals).index(item))
        self.goal = panel.padded(np.array(goals))
        # With unknown costs, a hypothesis is a goal and a setting of them.
        self.settings = self.walks.settings(MOST_SETTINGS)
        copies, goal = len(self.settings), torch.arange(self.walks.n_goals, device=panel.device)
        self.holds = (self.goal[:, None] == goal.repeat(copies)[:, None]).double()
        self.log_prior = self.log_prior.repeat(1, copies) - math.log(copies)
        distances = _distances(self.walks)
        self.nearness, self.effort = (
            -distances[self.rows],
            distances[self.walks.rows.first].nan_to_num(posinf=0).repeat(1, copies),
        )

    def _steps(self, agent: Agent) -> Iterator[Steps]:
        rows = self.walks.rows
        for batch in self.walks.batches:
            index, now = self.walks.situations(batch, rows, agent.memory)
            at = np.flatnonzero(rows.step[index] < rows.lengths[rows.trial[index]])
            before = Situation(now.state[at], now.draw, now.trail[:, at])
            for number, setting in enumerate(self.settings):
                behaviour, observation = Behaviour(agent, batch.task.under(setting)), (index - rows.trial[index])[at]
                yield Steps(behaviour, before, now.state[at + 1], observation, number * self.walks.n_goals)


class PreferenceEvidence(Evidence):
    """The belief in an item is the chance that its reward is the largest there."""

    name = "preferences"

    def __init__(self, panel: Panel, rewards: Uniform) -> None:
        study, self.panel = panel.study, panel
        self.episodes = episodes(study, Optimal(), panel.device)
        self.suits_clones = all(isinstance(w, World) and not w.parameters for w in study.worlds.values())
        most = max(map(len, panel.goals.values()))
        priors = {name: prior_of(study, name, rewards, {}) for name in panel.goals}
        if any(prior.aside for prior in priors.values()):
            self.draws = {name: p.from_unit(p.sobol(JOINT_POINTS, 0, panel.device)) for name, p in priors.items()}
        else:
            points = {n: _reward_points(n, most, rewards, panel.device) for n in set(map(len, panel.goals.values()))}
            self.draws = {
                name: dict(zip(goals, points[len(goals)], strict=True)) for name, goals in panel.goals.items()
            }
        self.rewards = {name: torch.stack([self.draws[name][g] for g in goals]) for name, goals in panel.goals.items()}
        self.log_prior = safe_log(torch.stack([torch.ones_like(r[0]) / r.shape[1] for r in self.rewards.values()]))
        self.lengths = np.array([len(trials) for trials in study.agents.values()])

        # The panel's study lists each agent's trials together, so a trial's number is that of its observation.
        trial = panel.moments["trial"].map({name: n for n, name in enumerate(study.trials)}).to_numpy()
        self.rows = trial + np.repeat(np.arange(len(self.lengths)), self.lengths)[trial] + 1
        moves = np.array([len(episode.states) - 1 for episode in self.episodes.values()])
        self.unseen = np.flatnonzero(panel.moments["step"] < moves[trial])
        owners = panel.moments["agent"].to_numpy()
        items = zip(owners[panel.moment], panel.targets["item"], strict=True)
        self.goal = panel.padded(np.array([panel.goals[owner].index(item) for owner, item in items]))
        # The rivals at a moment are its world's goals and its items, and not goals that come only later.
        rival = np.zeros((len(owners), most), bool)
        rival[panel.moment, self.goal[panel.asked].cpu()] = True
        for row, name, owner in zip(rival, panel.moments["trial"], owners, strict=True):
            row[[panel.goals[owner].index(goal) for goal in self.episodes[name].world.goals]] = True
        absent = ~panel.tensor(rival)
        best = [
            self.rewards[o].masked_fill(a[: len(panel.goals[o]), None], -torch.inf).argmax(0)
            for o, a in zip(owners, absent, strict=True)
        ]
        self.holds = (torch.stack(best)[..., None] == self.goal[:, None]).double()
        self.nearness = self._nearness(trial, most).masked_fill(absent, -torch.inf)

    def _nearness(self, trial: np.ndarray, most: int) -> Tensor:
        """How much nearer than the others each goal was when a walk ended, summed over the agent's walks so far."""
        walks, names = Walks(self.panel.study, self.panel.device), self.panel.goals
        distance = _distances(walks).nan_to_num(posinf=torch.nan)
        gain = (distance.nanmean(1, keepdim=True) - distance).nan_to_num()
        so_far, number = torch.zeros_like(gain[:, :1]).repeat(1, most), 0
        for agent, trials in self.panel.study.agents.items():
            earlier = so_far.new_zeros(most)
            for _ in trials:
                rows = slice(walks.rows.first[number], walks.rows.last[number] + 1)
                columns = [names[agent].index(goal) for goal in walks.worlds[number].goals]
                so_far[rows] = earlier
                so_far[rows, columns] += gain[rows, : len(columns)]
                earlier, number = so_far[rows][-1], number + 1
        return so_far[walks.rows.first[trial] + self.panel.moments["step"].to_numpy()]

    def _steps(self, agent: Agent) -> Iterator[Steps]:
        panel, names = self.panel, list(self.episodes)
        owners = [name for name, trials in panel.study.agents.items() for _ in trials]
        late = panel.moments.iloc[self.unseen].itertuples(index=False)
        for number, (name, first, owner) in enumerate([*zip(names, [0] * len(names), owners, strict=True), *late]):
            task = (episode := self.episodes[name]).task(self.draws[owner])
            trail = trails(episode.states, np.arange(len(episode.states)), agent.memory)
            state, draw = panel.tensor(episode.states[first:, None]), torch.arange(task.n_draws, device=panel.device)
            now = Situation(state[:-1], draw[None], panel.tensor(trail[:, first:-1, None]))
            if len(now.state):
                yield Steps(Behaviour(agent, task), now, state[1:], np.full(len(now.state), number))


def _reward_points(goals: int, most: int, reward: Uniform, device: torch.device) -> Tensor:
    """`[goals, H]`, equally likely. Only differences matter, so a point is an order of the goals and the gaps between
    them. With up to five goals, every order gets the same gaps."""
    n, generator = POINTS[min(most, 4)], torch.Generator().manual_seed(0)
    if goals <= 5:
        orders = torch.tensor(list(itertools.permutations(range(goals))), device="cpu")
    else:
        orders = torch.rand(n, goals, generator=generator, device="cpu").argsort(1)
    each = n // len(orders) if goals <= 5 else n
    with torch.device("cpu"):
        unit = (torch.quasirandom.SobolEngine(goals).draw(each, dtype=torch.float64) + 0.5 / each) % 1
    # Sorted uniform draws break a stick: each gap takes a Beta share of the range that is left.
    left = (unit[:, :-1] ** (1 / torch.arange(goals, 1, -1, device="cpu"))).cumprod(1)
    ranked = reward.low + (reward.high - reward.low) * torch.cat([torch.ones_like(unit[:, :1]), left], 1)
    return (ranked[:, orders].flatten(0, 1) if goals <= 5 else ranked.gather(1, orders)).T.to(device)
