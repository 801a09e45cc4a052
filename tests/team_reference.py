"""The team games and the two reference partners in plain Python, written from their definitions."""

import math
from collections import deque

import numpy as np

TYPES = ("star", "triangle")


def distances(world, goal):
    """To this goal, without crossing the other."""
    found, queue = {world.goals[goal]: 0}, deque([world.goals[goal]])
    while queue:
        cell = queue.popleft()
        for near in (world.after(cell, move) for move in world.moves):
            if near not in found and near not in world.goals.values():
                found[near] = found[cell] + 1
                queue.append(near)
    return found


def kind(world, cell):
    return next((name for name, goal in world.goals.items() if goal == cell), None)


def after(world, cell, move):
    return cell if kind(world, cell) else world.after(cell, move)


def outcome(game, ai, human, step):
    kinds = [kind(world, cell) for world, cell in zip(game.worlds, (ai, human), strict=True)]
    if game.shared and ai == human:
        return "collision"
    if all(kinds):
        return "success" if kinds[0] == kinds[1] else "mismatch"
    return "time_out" if step == game.steps else None


class Person:
    """`star` is the chance that it heads for the star: its belief as a follower, or what is known of a walker."""

    def __init__(self, game, level, beta=1.5, lapse=0.2):
        self.game, self.level, self.beta, self.lapse = game, level, beta, lapse
        self.distances = [[distances(world, goal) for goal in TYPES] for world in game.worlds]

    def steps(self, player, cell):
        """For each next cell, its chance under each goal."""
        world, found = self.game.worlds[player], {}
        if kind(world, cell):
            return {cell: np.ones(2)}
        cells = [after(world, cell, move) for move in world.moves]
        weights = np.array([[math.exp(-self.beta * d.get(c, math.inf)) for d in self.distances[player]] for c in cells])
        weights += 1e-300
        for near, chances in zip(cells, weights / weights.sum(0), strict=True):
            found[near] = found.get(near, 0) + (1 - self.lapse) * chances + self.lapse / len(cells)
        return found

    def updated(self, star, player, cell, reached):
        if player == 0 and (arrived := kind(self.game.worlds[0], reached)):
            return float(arrived == "star")
        joint = self.steps(player, cell)[reached] * (star, 1 - star)
        return joint[0] / joint.sum()


def play(game, ai, person, generator, reset=True):
    if reset:
        ai.reset()
    own, human, star = game.ai.start, game.human.start, 0.5 if person.level else generator.integers(2)
    for step in range(1, game.steps + 1):
        moved, steps = after(game.worlds[0], own, ai.act(own, human)), person.steps(1, human)
        human = list(steps)[generator.choice(len(steps), p=[p @ (star, 1 - star) for p in steps.values()])]
        star, own = person.updated(star, 0, own, moved) if person.level else star, moved
        if ending := outcome(game, own, human, step):
            ai.observe(own, human)
            return ending


def best_by_search(game, level):
    person = Person(game, level)

    def value(step, own, human, star):
        if step and (ending := outcome(game, own, human, step)):
            return ending == "success"
        return max(
            sum(
                chances
                @ (star, 1 - star)
                * value(step + 1, moved, near, person.updated(star, *((0, own, moved) if level else (1, human, near))))
                for near, chances in person.steps(1, human).items()
            )
            for moved in person.steps(0, own)
        )

    return value(0, game.ai.start, game.human.start, 0.5)
