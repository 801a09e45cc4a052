"""Learning from game logs: the human's walks, what kinds of partner there are, and what predicts their next move."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from tom.data.games import TYPES
from tom.data.logs import Log
from tom.data.study import Study
from tom.data.trials import Trial
from tom.simulators.teams import AI, HUMAN, NO_GOAL

from ..agents import Agent, Boltzmann
from ..arena import Situation
from ..cloning.decisions import MEMORY, Decisions
from ..cloning.features import Board
from ..cloning.training import Examples
from .partners import Minds, Partner
from .population import Population, mixture_weights
from .replays import Replay

NOISE = [Boltzmann(beta, lapse) for beta, lapse in itertools.product((0.7, 1.4, 2.5, 5.0), (0.03, 0.12, 0.3))]


def walks_of(log: Log, replays: Sequence[Replay]) -> Study:
    """Each human's walk, to the goal that they were told, or else the one that they ended on or nearest to."""
    trials = {}
    for replay in replays:
        boards, paths = replay.boards, replay.episodes.paths[:, HUMAN]
        ended, moves = boards.distance[paths[-1]].argmin(1), (boards.rules.goal[paths] == NO_GOAL).sum(0)
        for play, goal, length in zip(replay.plays, ended.tolist(), moves.tolist(), strict=True):
            path, goal = play.human[: length + 1], TYPES[goal]
            goal = goal if path[-1] in log.games[play.game].human.goals.values() else play.goal or goal
            trials[play.id] = Trial(id=play.id, world=play.game, path=path, goal=goal, participant=play.participant)
    files = (log.file, log.file) if log.file else None
    return Study((game.worlds[HUMAN] for game in log.games.values()), map(trials.__getitem__, log.plays), files=files)


def partners_from_walks(decisions: Decisions, known: np.ndarray) -> Population:
    """The usual kinds of partner, with noise like that of these walkers. `known` marks the moves to learn from."""
    fits = pd.DataFrame(torch.stack([decisions.log_likelihood(agent) for agent in NOISE], 1).cpu().numpy()[known])
    by_person = fits.groupby(decisions.table["participant"].to_numpy()[known]).sum().to_numpy()
    weights = mixture_weights(by_person, np.full(len(NOISE), 1 / len(NOISE)))
    return Population.varied(dict(zip(NOISE, weights, strict=True)))


def partners_from_plays(replays: Sequence[Replay], left_out: set[str]) -> Population:
    """Every kind of partner at every noise, weighted by how many of these people each explains."""
    candidates = Population.varied(dict.fromkeys(NOISE, 1.0))
    fits = pd.DataFrame(torch.cat([replay.log_likelihood(candidates) for replay in replays]).cpu().numpy())
    by_person = fits.groupby(np.array([play.participant or play.id for r in replays for play in r.plays])).sum()
    weights = mixture_weights(by_person[~by_person.index.isin(left_out)].to_numpy(), candidates.weights)
    return Population(candidates.partners, weights)


def next_move_scores(replays: Sequence[Replay], agent: Agent, splits: dict[str, str], seed: int) -> pd.DataFrame:
    """Each move's `probability` and `top` under four networks that do not know the person's goal: with and without
    both players' history, and with and without the belief of a level-1 observer who takes the AI for `agent`."""
    parts = []
    for history, belief in itertools.product((False, True), repeat=2):
        *tensors, people = zip(*(_examples(replay, agent, history, belief) for replay in replays), strict=True)
        inputs, explains, alike = map(torch.cat, tensors)
        table = pd.DataFrame({"participant": np.concatenate(people)}).assign(
            split=lambda t: t["participant"].map(splits)
        )
        train, validation = (
            torch.tensor((table["split"] == name).to_numpy(), device=inputs.device) for name in ("train", "validation")
        )
        # Each pair of a goal and a move is scored as one option, so the network guesses the goal too.
        network = Examples(inputs, explains.repeat(1, 2), train, validation, seed).move_network(replays[0].boards.moves)
        of_cell = (alike * network.log_chances(inputs).exp().unflatten(1, (2, -1)).sum(1)[:, None]).sum(-1)
        best = of_cell >= of_cell.amax(1, keepdim=True) - 1e-9
        probability, top = (
            (values * explains).amax(1).cpu().numpy()
            for values in (of_cell, best / (best / alike.sum(-1)).sum(1, keepdim=True))
        )
        name = " and ".join(["history"] * history + ["belief"] * belief) or "neither"
        parts.append(table.assign(model=name, probability=probability.astype(float).clip(1e-12), top=top))
    return pd.concat(parts)


def _examples(replay: Replay, agent: Agent, history: bool, belief: bool) -> tuple[Tensor, Tensor, Tensor, np.ndarray]:
    """For each step: inputs `[N, types * A, features]`, the moves that explain it, which lead alike, and by whom."""
    boards, paths, rules = replay.boards, replay.episodes.paths, replay.boards.rules
    board, minds = Board(boards.arena, boards.task.routes()), Minds(boards, [Partner(1, agent)], replay.episodes.game)
    told = boards.distance.new_tensor([{"star": 1, "triangle": -1, None: 0}[play.goal] for play in replay.plays])
    odds, rows = minds.prior, []
    for step in range(len(paths) - 1):
        if step and belief:
            odds = minds.on_seeing(odds, paths[: step + 1])
        live = ((step < replay.episodes.steps) & (rules.goal[paths[step, HUMAN]] == NO_GOAL)).nonzero()[:, 0]
        seen = paths[0 if history else step : step + 1, :, live]
        ai, human = seen[-1]
        options, before = boards.ahead(human), seen[max(len(seen) - 2, 0), AI]
        onward = boards.arena.geometry.beside(ai, *boards.arena.geometry.offset(before, ai))
        place, near = rules.place[options], rules.place[boards.ahead(ai)]
        beside = [
            place == near[:, -1:],
            (place[..., None] == near[:, None]).any(-1),
            place == rules.place[onward, None],
        ]
        nearer = boards.distance[seen].diff()[..., 0]  # [steps, 2, N]: by how much the star is
        cues = [told[live], nearer[-1, HUMAN].tanh(), (2 * odds[live, 0].sigmoid() - 1), odds[live, 0].clamp(-6, 6)]
        cues += [nearer[-1, AI].tanh(), *(nearer[-1] - nearer[0]).tanh(), *(nearer[-1] - nearer[max(len(seen) - 3, 0)])]
        by_goal = []
        for goal, sign in enumerate((1, -1)):
            own = board.features(Situation.after(seen[:, HUMAN], torch.full_like(human, goal), MEMORY))
            extra = [*beside, *((sign * cue[:, None]).expand_as(place) for cue in cues)]
            by_goal.append(torch.cat([own, torch.stack([column.float() for column in extra], -1)], -1))
        explains = options == paths[step + 1, HUMAN, live, None]
        rows.append((torch.cat(by_goal, 1), explains.float(), options[..., None] == options[:, None], live))
    inputs, explains, alike, play = map(torch.cat, zip(*rows, strict=True))
    return inputs, explains, alike, np.array([p.participant or p.id for p in replay.plays])[play.cpu().numpy()]
