"""For boards too large for tables: each move is followed by simulated games, against partners drawn by weight."""

import torch
from torch import Tensor

from tom.simulators.mdp import choose
from tom.simulators.teams import AI, HUMAN, NO_GOAL, PLAYING, SUCCESS

from .partners import Minds
from .tables import HASTE
from .tracker import Tracker

SAMPLES = 96
STAR, TRIANGLE, MATCH = range(3)
MARGIN = 3  # steps before the end at which an AI that waits gives up waiting
CAUTION = 12  # steps of detour that a sure collision is worth


def look_ahead(tracker: Tracker, paths: Tensor, generator: torch.Generator | None) -> Tensor:
    """`[A, N]`: each move's worth, under the best of six simple ways to go on. In a game that has ended it is 0."""
    rules, worth = tracker.minds.boards.rules, torch.zeros_like(tracker.prospect.moves[:, 0].T)
    for episode in (rules.outcome(paths[-1, AI], paths[-1, HUMAN], 1) == PLAYING).nonzero()[:, 0].tolist():
        worth[:, episode] = _episode(tracker, paths, episode, generator)
    return worth


def _episode(tracker: Tracker, paths: Tensor, episode: int, generator: torch.Generator | None) -> Tensor:
    """Walkers are `[first move, plan, sample]`. A plan is to head for the star, the triangle, or whichever the partner
    seems to; and to step onto it at once, or to wait for the partner. A sample has the same luck under all."""
    boards, rules = tracker.minds.boards, tracker.minds.boards.rules
    which = choose(tracker.weights[episode, :, None].expand(-1, SAMPLES), generator)
    minds, limit = tracker.minds.among(episode, which), int(rules.limit[tracker.minds.game[episode]])
    shape = (len(boards.moves), 6, SAMPLES)
    ai, human = (cell.expand(shape) for cell in paths[-1, :, episode])
    plan = torch.arange(6, device=boards.device)[:, None]
    odds = minds.drawn(tracker.odds[episode, which], generator).expand(shape)
    seems = (tracker.weights[episode] @ tracker.odds[episode].sigmoid()).logit(1e-3).expand(shape)
    playing, won = torch.ones_like(ai, dtype=torch.bool), torch.zeros_like(seems)
    for left in reversed(range(limit - len(paths) + 1)):
        policy = minds.own_policy(minds.policy(HUMAN, human), human)
        if left == limit - len(paths):
            move = torch.arange(shape[0], device=boards.device)[:, None, None]
        else:
            goal = torch.where(plan // 2 == MATCH, seems < 0, plan // 2)
            waits = (plan % 2 == 1) & (rules.goal[human] == NO_GOAL) & (left > MARGIN)
            move = _careful_move(minds, ai, human, policy.mean(-2), goal, waits)
        luck = torch.empty_like(odds[0, 0]).uniform_(generator=generator)
        theirs = (minds.moves(odds, policy, human).cumsum(-1)[..., :-1] <= luck[:, None]).sum(-1)
        new_ai, new_human = rules.step(ai, move), rules.step(human, theirs)
        believed = minds.on_ai_step(odds, minds.chance(minds.policy(AI, ai), ai, new_ai), new_ai)
        switched = torch.empty_like(luck).uniform_(generator=generator) < minds.switch / 2
        odds = torch.where(minds.follows, believed, torch.where(switched, -odds, odds))
        seems = 0.85 * seems + (boards.distance[new_human] - boards.distance[human]).clamp(-1, 1).diff()[..., 0]
        seems = torch.where(rules.goal[new_human] == NO_GOAL, seems, 1 - 2 * rules.goal[new_human])
        ai, human = new_ai, new_human
        outcome = rules.outcome(ai, human, left)
        won = won + (playing & (outcome == SUCCESS)) * HASTE ** (limit - len(paths) - left)
        if not (playing := playing & (outcome == PLAYING)).any():
            break
    return won.mean(2).amax(1)


def _careful_move(minds: Minds, ai: Tensor, human: Tensor, chances: Tensor, goal: Tensor, waits: Tensor) -> Tensor:
    boards, rules = minds.boards, minds.boards.rules
    options, theirs = boards.ahead(ai), rules.place[boards.ahead(human)]
    risk = ((rules.place[options][..., None] == theirs[..., None, :]) * chances[..., None, :]).sum(-1)
    distance = boards.distance[options, goal[..., None]]
    return (distance + CAUTION * risk + 100 * (waits[..., None] & (distance == 0))).argmin(-1)
