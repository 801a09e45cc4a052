"""Preference inference: each individual's trials, chained into one posterior over its rewards."""

import warnings
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from tom.data.study import Study
from tom.data.trials import Trial, spelled
from tom.errors import InputError, at, unknown
from tom.inference.likelihood_free.distances import Distance
from tom.inference.likelihood_free.factors import Measure, SimulatedFactor
from tom.inference.likelihood_free.ledger import Ledger, Outcome, Page, call_name
from tom.inference.likelihood_free.methods import Method, derive_seed
from tom.inference.likelihood_free.reliability import warn_of_imprecision, warn_of_misfit
from tom.inference.logspace import Impossible
from tom.inference.posterior import Posterior
from tom.inference.priors import Distribution, Prior, PriorLike
from tom.inference.workers import Inline, Workers, executor_for

from .agents import Agent
from .arena import check_supported
from .dynamics import parameters_of
from .episodes import Episode, solved_per_draw

RewardPrior = Posterior | PriorLike | Mapping[str, Posterior] | None

MAX_REWARD_RANGE = 10_000
"""One step can decide a choice, and in a wider prior the integration could miss a band so thin."""

MAX_SOLVED_CELLS = 2_500
"""The largest map that is solved afresh for each set of rewards."""


def episodes(study: Study, agent: Agent, device: torch.device) -> dict[str, Episode]:
    """Every trial, checked before any is worked on."""
    made: dict[str, Episode] = {}
    first_in: dict[str, Episode] = {}  # each world, whose solution later trials share
    for trial in study:
        with at(study.place(world := study.worlds[trial.world])):
            check_supported(world)
            if world.size > MAX_SOLVED_CELLS and (solved_per_draw(world, agent) or study.states[trial.id].min() < 0):
                raise InputError(
                    "with a discount, learning, chance, gaps or unknown costs, each set of rewards is solved anew, "
                    f"which allows {MAX_SOLVED_CELLS:,} cells or states"
                )
        with at(study.place(trial)):
            if world.id in first_in:
                made[trial.id] = first_in[world.id].with_agent(agent, study.states[trial.id])
            else:
                made[trial.id] = first_in[world.id] = Episode(world, study.states[trial.id], agent, device)
    return made


def goals_of(study: Study, individual: str) -> list[str]:
    """The goals in any of an individual's worlds, in order of appearance."""
    return list({goal: None for trial in study.agents[individual] for goal in study.worlds[trial.world].goals})


def prior_of(study: Study, individual: str, default: Distribution, given: PriorLike) -> Prior:
    """Of the rewards of an individual's goals, and then of the parameters of its worlds."""
    goals = dict.fromkeys(goals_of(study, individual), default)
    parameters = parameters_of([study.worlds[trial.world] for trial in study.agents[individual]])
    for name in goals.keys() & parameters:
        raise InputError(f"{name!r} names a goal in one world, and a terrain or parameter in another")
    return Prior({name: given.get(name, usual) for name, usual in (goals | parameters).items()}, aside=parameters)


def first_beliefs(
    study: Study, prior: RewardPrior, default: Distribution, seed: int, device: torch.device
) -> Iterator[tuple[str, Posterior]]:
    """What is believed of each individual before its first trial. Goals that `prior` leaves out get `default`."""
    earlier: dict[str, Posterior]
    by_goal: dict[str, Any] = {}
    if isinstance(prior, Posterior):
        earlier = dict.fromkeys(study.agents, prior)
    else:
        given = dict(prior or {})
        earlier = {name: entry for name, entry in given.items() if isinstance(entry, Posterior)}
        by_goal = {name: entry for name, entry in given.items() if name not in earlier}
    _warn_of_twins("goals", {goal for world in study.worlds.values() for goal in world.goals})
    _warn_of_twins("agents", {trial.agent for trial in study if trial.agent})
    with at("the prior"):
        _check_width(default, *by_goal.values())
        _check_names(study, by_goal, earlier)
    for name in study.agents:
        priors = prior_of(study, name, default, by_goal)
        yield name, earlier[name].widened(priors) if name in earlier else Posterior(priors, seed=seed, device=device)


def _check_names(study: Study, by_goal: PriorLike, earlier: Mapping[str, Posterior]) -> None:
    names = {name: None for world in study.worlds.values() for name in (*world.goals, *world.parameters)}
    for name in by_goal.keys() - names:
        raise InputError(unknown("goal", name, names))
    if earlier and not earlier.keys() & study.agents:
        raise InputError(f"none of its agents is in this study: {unknown('agent', next(iter(earlier)), study.agents)}")
    for name in earlier.keys() & study.agents:
        if not earlier[name].prior.keys() & goals_of(study, name):
            raise InputError(f"it is about {list(earlier[name].prior)}, and agent {name!r} meets none of those")


def _warn_of_twins(kind: str, names: Iterable[str]) -> None:
    first: dict[str, str] = {}
    for name in sorted(names):
        if (twin := first.setdefault(name.casefold(), name)) != name:
            warnings.warn(f"the {kind} {twin!r} and {name!r} differ only in case, and are kept apart", stacklevel=2)


def _check_width(*priors: Any) -> None:
    for prior in priors:
        low, high = Prior({"reward": prior})["reward"].quantile(torch.tensor([0.01, 0.99], device="cpu").double())
        if high - low > MAX_REWARD_RANGE:
            raise InputError(f"rewards are in steps, and may range over at most {MAX_REWARD_RANGE:,} of them")


@dataclass(frozen=True)
class Updater:
    """Turns an episode into a factor: its exact likelihood, or with a `method` one learned from simulations."""

    method: Method | None
    distance: Distance
    seed: int
    code: tuple[str, ...] = ()  # what, beside the episode, stored simulations depend on

    def measure(self, episode: Episode, page: Page) -> Measure:
        """The episode's simulated distances, from `page` if they are there, and otherwise into it."""
        assert self.method is not None
        repeats = self.method.repeats or self.method.cheap_repeats

        def measure(rewards: dict[str, Tensor], seed: int) -> Tensor:
            if (call := call_name(rewards, seed)) not in page:
                distances = episode.simulated_distances(rewards, repeats, self.distance, seed)
                page.keep(call, Outcome(distances.cpu().numpy()))
            return torch.tensor(page[call].distances, device=next(iter(rewards.values())).device)

        return measure

    def page(self, episode: Episode, ledger: Ledger) -> Page:
        """The episode's stored simulations."""
        if self.method is None or ledger.path is None:
            return Page()
        return ledger.page(repr(episode.describe()), *self.code)

    def update(self, belief: Posterior, episode: Episode, name: str, page: Page) -> tuple[Posterior, Page]:
        """The new belief, and the page with any new simulations, which a worker has only a copy of."""
        factor: Episode | SimulatedFactor = episode
        if self.method is not None:
            prior = Prior({name: belief.prior[name] for name in episode.names})
            factor = self.method.factor(self.measure(episode, page), belief, prior, derive_seed(self.seed, name))
        try:
            return belief.update(factor, name), page
        except Impossible:
            raise InputError(_never(belief, episode)) from None


def _never(belief: Posterior, episode: Episode) -> str:
    """Name the first step that no rewards explain, by bisection on the length of the path."""
    possible, impossible = 0, len(episode.states) - 1
    while impossible - possible > 1:
        step = (possible + impossible) // 2
        try:
            belief.update(episode.with_agent(episode.agent, episode.states[: step + 1]))
            possible = step
        except Impossible:
            impossible = step
    ends = (episode.world.cells([state]) for state in episode.states[possible : impossible + 1].tolist())
    before, cell = (spelled(seen[0] if seen else None) for seen in ends)
    return (
        f"step {impossible}: the agent model would never go from {before} to {cell} with any rewards that are "
        "still possible; set a lapse above 0 to allow for mistakes"
    )


def chain(
    study: Study,
    evidence: dict[str, Episode],
    beliefs: Iterator[tuple[str, Posterior]],
    updater: Updater,
    ledger: Ledger,
    workers: Workers,
) -> Generator[tuple[str, Trial, Posterior], None, None]:
    """Yield the posterior after every trial. An individual's trials run in order, and individuals side by side."""
    for trial in study:
        with at(study.place(trial)):
            if not (episode := evidence[trial.id]).can_finish:
                raise InputError(f"no goal can be reached from {spelled(episode.world.cells([episode.first_seen])[0])}")
            # Small lasting arrays that were made between the large passing ones would pin a megabyte for each trial.
            episode.prepare()
    with executor_for(workers) as executor:
        running: dict[Future, tuple[str, deque[Trial], Page]] = {}

        def start(name: str, trials: deque[Trial], belief: Posterior) -> None:
            episode = evidence[trials[0].id]
            page = updater.page(episode, ledger)
            with at(study.place(trials[0])):
                running[executor.submit(updater.update, belief, episode, trials[0].id, page)] = (name, trials, page)

        limit = 1 if isinstance(executor, Inline) else 256
        while True:
            while len(running) < limit and (waiting := next(beliefs, None)):
                start(waiting[0], deque(study.agents[waiting[0]]), waiting[1])
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                name, trials, page = running.pop(future)
                with at(study.place(trial := trials.popleft())):
                    belief, simulated = future.result()
                for call, outcome in simulated.items():
                    page.keep(call, outcome)
                if isinstance(factor := belief.observations[-1].factor, SimulatedFactor):
                    warn_of_misfit(trial.id, factor.search)
                    if not trials:
                        warn_of_imprecision(belief, f"the posterior of agent {name!r}", ranked=True)
                yield name, trial, belief
                if trials:
                    start(name, trials, belief)
