"""Slow, obvious twins of the fast paths, in plain Python, and helpers that make small studies."""

import itertools
import math
from dataclasses import dataclass

from hypothesis import strategies as st

import tom
from tom.simulators import MOVES


def study_of(world, *paths, agent=None):
    trials = [tom.Trial(id=f"t{n}", world=world.id, path=path, agent=agent) for n, path in enumerate(paths, 1)]
    return tom.Study([world], trials)


def corridor(length, **goals):
    return tom.World(map=["." * length], goals={name: (0, column) for name, column in goals.items()})


def along(*columns):
    return [(0, column) for column in columns]


@dataclass(frozen=True)
class Habitual(tom.Agent):
    """Likes to repeat its last move, and the one before that half as much."""

    beta: float = 1.0
    habit: float = 2.0
    lapse: float = 0.05
    memory = 2

    def plan(self, task):
        q = task.q_function()
        return lambda now: self.beta * q(now) + self.habit * (task.past_moves(now)[0] + task.past_moves(now)[1] / 2)


def floor(world):
    return [(r, c) for r, row in enumerate(world.map) for c, cell in enumerate(row) if cell == "."]


def after(world, cell, move):
    target = (cell[0] + MOVES[move][0], cell[1] + MOVES[move][1])
    return target if target in floor(world) else cell


def outcomes(world, cell, move):
    slips = [(world.slip / len(world.moves), after(world, cell, other)) for other in world.moves if world.slip]
    return [(1 - world.slip, after(world, cell, move)), *slips]


def solve(world, ends, agent):
    """The Q values in every cell, where `ends` gives the value of the cells that end the walk."""
    discount, soft = getattr(agent, "discount", 1.0), isinstance(agent, tom.MaxEnt)
    table = {cell: [outcomes(world, cell, move) for move in world.moves] for cell in floor(world)}
    costs = [math.hypot(*MOVES[move]) or 1.0 for move in world.moves]
    values = {cell: ends.get(cell, 0.0 if world.slip or discount < 1 else -math.inf) for cell in table}
    while True:
        q = {
            cell: [
                -cost + discount * sum(p * values[to] for p, to in way) for cost, way in zip(costs, ways, strict=True)
            ]
            for cell, ways in table.items()
        }
        new = {cell: ends.get(cell, soft_maximum(q[cell], agent.beta) if soft else max(q[cell])) for cell in table}
        if all(new[cell] == values[cell] or abs(new[cell] - values[cell]) < 1e-12 for cell in table):
            return q
        values = new


def soft_maximum(q, beta):
    top = max(q)
    return top if top == -math.inf else top + math.log(sum(math.exp(beta * (x - top)) for x in q) / len(q)) / beta


def step_chance(world, q, agent, path, step, resting=False):
    """Of `path[step]`, given the cells before it."""
    cell, target = path[step - 1], path[step]
    gaps = [0.0 if x == max(q[cell]) else x - max(q[cell]) for x in q[cell]]
    scores = [0 if gap > -1e-9 else -math.inf for gap in gaps] if isinstance(agent, tom.Optimal) else None
    scores = scores or [agent.beta * gap for gap in gaps]
    for back, share in ((1, 1.0), (2, 0.5)) if isinstance(agent, Habitual) else ():
        if step > back and path[step - back - 1] != path[step - back]:
            offset = tuple(b - a for a, b in zip(path[step - back - 1], path[step - back], strict=True))
            scores = [
                x + agent.habit * share * (MOVES[move] == offset) for x, move in zip(scores, world.moves, strict=True)
            ]
    weights = [math.exp(score) for score in scores]
    leads = [sum(p for p, to in outcomes(world, cell, move) if to == target) for move in world.moves]
    meant = (target == cell) if resting else sum(w * p for w, p in zip(weights, leads, strict=True)) / sum(weights)
    return (1 - agent.lapse) * meant + agent.lapse * sum(leads) / len(leads)


def goal_joint(world, path, agent, switch=0.0):
    """P(last goal, path), by listing every sequence of goals."""
    tables = {goal: solve(world, {cell: 0.0}, agent) for goal, cell in world.goals.items()}
    plain = {
        goal: solve(world.model_copy(update={"slip": 0}), {cell: 0.0}, tom.Optimal())
        for goal, cell in world.goals.items()
    }
    near = [goal for goal, cell in world.goals.items() if cell == path[0] or max(plain[goal][path[0]]) > -math.inf]
    fit = {
        (goal, step): step_chance(world, tables[goal], agent, path, step, path[step - 1] == world.goals[goal])
        for goal in near
        for step in range(1, len(path))
    }
    joint = dict.fromkeys(world.goals, 0.0)
    for goals in itertools.product(near, repeat=len(path)):
        chance = 1 / len(near)
        for step, (before, goal) in enumerate(itertools.pairwise(goals), 1):
            chance *= ((1 - switch) * (goal == before) + switch / len(near)) * fit[goal, step]
        joint[goals[-1]] += chance
    return joint


def reward_likelihood(world, path, agent, rewards):
    q = solve(world, {cell: rewards[goal] for goal, cell in world.goals.items()}, agent)
    return math.prod(step_chance(world, q, agent, path, step) for step in range(1, len(path)))


@st.composite
def walked_worlds(draw, stop_at_goals=False):
    """A small world with up to three goals, and a short random walk in it from which one can be reached."""
    seed, goals = draw(st.integers(0, 10**6)), "ABC"[: draw(st.integers(1, 3))]
    world, start = tom.random_world(4, goals, walls=draw(st.sampled_from([0, 0.25])), seed=seed)
    moves = [
        "up",
        "down",
        "left",
        "right",
        *draw(st.sets(st.sampled_from(["stay", "up_left", "down_right"])).map(sorted)),
    ]
    slip = draw(st.sampled_from([0, 0.2])) if "#" not in "".join(world.map) else 0
    world, path = tom.World(map=world.map, goals=world.goals, moves=moves, slip=slip), [start]
    for move in draw(st.lists(st.sampled_from(moves), max_size=5)):
        if not (stop_at_goals and path[-1] in world.goals.values()):
            path.append(after(world, path[-1], move))
    return world, path


agents = st.sampled_from(
    [
        tom.Boltzmann(),
        tom.Boltzmann(0.7, 0.0),
        tom.Boltzmann(1.5, 0.1, discount=0.9),
        tom.MaxEnt(1.0, 0.05),
        tom.MaxEnt(2.5, 0.01, discount=0.8),
        tom.Optimal(lapse=0.1),
        Habitual(),
    ]
)
