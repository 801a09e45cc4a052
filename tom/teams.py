"""Playing the team games: agents against simulated partners."""

import itertools
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from tom.data.games import Game
from tom.data.logs import Log, Play, load_games
from tom.errors import InputError, unknown
from tom.inference.likelihood_free.methods import derive_seed
from tom.inference.progress import progress_bar
from tom.minds.agents import check_range
from tom.minds.arena import Device, pick_device
from tom.minds.teams.boards import Boards, Player
from tom.minds.teams.partners import Partner
from tom.minds.teams.people import make_partner
from tom.minds.teams.planner import EXACT_BINS, Planner, ShortestPath, best_chance, check_exact, has_best_response
from tom.minds.teams.population import Population, PopulationLike, make_population
from tom.results.teams import TeamResult
from tom.simulators.teams import OUTCOMES, Episodes

BEST = "best-response"
AGENTS = ("collaborator", BEST, "shortest-path")
MAX_EPISODES, MAX_LOGGED = 20_000_000, 20_000
AT_ONCE = 512

Players = Mapping[str, Player | str] | Iterable[str] | str


def best_response(game: Game, partner: Partner | str, *, device: Device = "auto") -> float:
    """The highest possible chance of success, for an AI that knows the partner but not the goal that it drew."""
    return best_chance(Boards([game], pick_device(device)), make_partner(partner))


def play_games(
    games: Iterable[Game] | Game | str | Path,
    agents: Players = ("collaborator", "shortest-path"),
    partners: Players = ("walker", "follower"),
    *,
    episodes: int = 20,
    population: PopulationLike = None,
    seed: int = 0,
    device: Device = "auto",
    progress: bool | None = None,
) -> TeamResult:
    """Have every agent play every game with every simulated partner, who is a stranger each time.

    Args:
        agents: "collaborator", "best-response" or "shortest-path"; or a dict from names of your own to players.
        partners: names such as "walker" and "follower", or a dict such as `{"mine": Partner(level=1, agent="human")}`.
        episodes: how many times each game is played by each pair.
        population: what the collaborator thinks that partners may be like.
    """
    games = load_games(games) if isinstance(games, str | Path) else [games] if isinstance(games, Game) else list(games)
    if len({game.id for game in games}) < len(games):
        raise InputError("two of the games have the same id")
    people = {name: make_partner(partner) for name, partner in _named(partners).items()}
    ais = {name: _agent(agent, make_population(population)) for name, agent in _named(agents).items()}
    check_range("episodes", episodes, 1, MAX_EPISODES)
    check_range("the number of episodes in all", len(games) * len(ais) * len(people) * episodes, 1, MAX_EPISODES)
    everyone = list(itertools.product(ais.items(), people.items()))
    pairs = [(ai, person) for ai, person in everyone if ai[1] or has_best_response(person[1])] or everyone
    if len(pairs) < len(everyone):
        warnings.warn("the best response is left out for outsiders and for partners with memory", stacklevel=2)
    device, rows, plays = pick_device(device), [], list[Play]()
    kept = max(1, MAX_LOGGED // (len(games) * len(ais) * len(people)))
    for game in progress_bar(games, "Games", len(games), progress):
        boards = Boards([game], device)
        for (agent, ai), (partner, person) in pairs:
            player = ai or Planner(Population([check_exact(boards, person)]), EXACT_BINS, haste=1.0)
            totals = torch.zeros(len(OUTCOMES) + 1, dtype=torch.long, device=device)
            for first, played in _batches(boards, player, person, episodes, derive_seed(seed, f"{game.id}/{partner}")):
                totals += torch.cat([played.outcome.bincount(minlength=len(OUTCOMES)), played.steps.sum()[None]])
                if first == 0 and len(plays) < MAX_LOGGED:
                    plays += _logged(boards, played, kept, agent, partner, len(plays))
            rows.append((agent, partner, game.id, *totals.tolist()))
    counts = pd.DataFrame(rows, columns=["agent", "partner", "game", *OUTCOMES, "steps"])
    return TeamResult(counts, Log(games, plays), "game", seed, make_population(population))


def _named(given: Players) -> Mapping[str, Any]:
    return (
        given if isinstance(given, Mapping) else {name: name for name in ([given] if isinstance(given, str) else given)}
    )


def _agent(given: Player | str, population: Population) -> Player | None:
    """None is the best response, which depends on the partner."""
    if isinstance(given, Player):
        return given
    if given not in AGENTS:
        raise InputError(unknown("agent", given, AGENTS))
    return None if given == BEST else Planner(population) if given == "collaborator" else ShortestPath()


def _batches(boards: Boards, ai: Player, human: Player, episodes: int, seed: int) -> Iterator[tuple[int, Episodes]]:
    for first in range(0, episodes, AT_ONCE):
        game = boards.rules.limit.new_zeros(min(AT_ONCE, episodes - first))
        # Each side has luck of its own, so a partner has the same with every agent, and agents compare closely.
        luck = [torch.Generator(boards.device).manual_seed(derive_seed(seed, f"{first}/{side}")) for side in "ah"]
        with torch.inference_mode():
            played = boards.rules.play(game, ai.join(boards, game, luck[0]), human.join(boards, game, luck[1]))
        yield first, played


def _logged(boards: Boards, played: Episodes, most: int, agent: str, partner: str, before: int) -> Iterator[Play]:
    paths, steps, outcomes = (
        a[..., :most].tolist() for a in (played.paths.transpose(0, 1), played.steps, played.outcome)
    )
    for n, (length, outcome) in enumerate(zip(steps, outcomes, strict=True)):
        ai, human = (
            boards.cells(0, player, [cells[n] for cells in path[: length + 1]]) for player, path in enumerate(paths)
        )
        yield Play(
            id=before + n + 1,
            game=boards.games[0].id,
            ai=ai,
            human=human,
            agent=agent,
            participant=f"simulated {partner} {n + 1}",
            outcome=OUTCOMES[outcome],
            labels={"partner": partner},
        )
