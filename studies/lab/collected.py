"""What an experiment's participants did, as tables, studies and game logs. Nothing here names anyone."""

import itertools
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

import tom
from tom.data.records import Record
from tom.errors import InputError

from . import recruiters
from .experiment import Experiment
from .rounds import Guess, Judgement, Match, Round, Walk
from .store import Participant, Store


@dataclass(frozen=True)
class Visit:
    """One participant in one round."""

    who: Participant
    number: int  # among their rounds that count, from 1; or 0 in practice
    round: Round
    events: Sequence[dict[str, Any]]

    @property
    def result(self) -> dict[str, Any] | None:
        return self.events[-1]["result"]

    @property
    def paths(self) -> list[tuple]:
        assert isinstance(self.round, Walk | Match)
        return list(zip(self.round.start, *(event["cells"] for event in self.events), strict=True))


class Collected:
    """Of the real participants. Simulated ones stand in only if there are none, and previews never do."""

    def __init__(self, data: Path, finished_only: bool = False) -> None:
        with closing(Store.snapshot(data)) as store:
            everyone = store.participants()
            self.simulated = all(who.role != "person" for who in everyone)
            self.joined = [who for who in everyone if who.role == ("simulated" if self.simulated else "person")]
            self.joined.sort(key=lambda who: who.name)  # the order of joining could be matched to a recruiter's records
            self.people = [who for who in self.joined if who.screen == "finished" or not finished_only]
            if not self.people:
                raise InputError(f"{data}: nobody has {'finished' if self.joined else 'taken part'} yet")
            self.experiment, self.decks = Experiment.from_entry(store.wording()), store.decks()
            self._events = {who.name: store.events(who) for who in self.people}
        self.visits = [visit for who in self.people for visit in self._visits(who)]
        self.counted = [visit for visit in self.visits if not visit.round.practice]

    def _visits(self, who: Participant) -> Iterator[Visit]:
        acts, numbers = (event for event in self._events[who.name] if "result" in event), itertools.count(1)
        for place, events in itertools.groupby(acts, lambda event: event["screen"]):
            round_ = self.decks[who.condition][place]
            yield Visit(who, 0 if round_.practice else next(numbers), round_, list(events))

    def participants(self) -> pd.DataFrame:
        rows = [
            {
                "participant": who.name,
                "condition": who.condition,
                "status": who.status(self.experiment.idle_minutes),
                "minutes": round(who.minutes, 1),
                "failed_checks": who.state.mistakes,
                "points": who.state.points,
            }
            for who in self.joined
        ]
        return pd.DataFrame(rows)

    def bonuses(self) -> pd.DataFrame:
        """The one table that links pseudonyms to recruiters' ids."""
        rows = [
            {
                "id": who.recruit,
                "bonus": str(self.experiment.money(who.state.points)),
                "assignment": recruiters.parameter(who.link, "assignmentid", "session_id"),
                "status": who.status(self.experiment.idle_minutes),
                "participant": who.name,
            }
            for who in self.joined
        ]
        return pd.DataFrame(rows)

    def survey(self) -> pd.DataFrame:
        answers = (
            (who, e["answers"]) for who in self.people for e in self._events[who.name] if e["screen"] == "survey"
        )
        return pd.DataFrame({"participant": who.name, "condition": who.condition, **given} for who, given in answers)

    def actions(self) -> pd.DataFrame:
        """Every move and answer, with the browser's response time."""
        rows = [
            _where(visit)
            | {"practice": visit.round.practice, "step": step, "ms": event["ms"] and round(event["ms"])}
            | dict(zip(("move", "ai_move"), reversed(event.get("moves", ())), strict=False))
            | ({"answers": "; ".join(map(str, event["answers"]))} if "answers" in event else {})
            for visit in self.visits
            for step, event in enumerate(visit.events, 1)
        ]
        return pd.DataFrame(rows)

    def scores(self) -> pd.DataFrame:
        """A row for each thing that could go right or wrong in a finished round."""
        rows = [
            _where(visit) | {"block": visit.round.block, "outcome": visit.result.get("outcome"), "score": score}
            for visit in self.counted
            if visit.result
            for score in visit.result["scores"] or self._agreement(visit)
        ]
        columns = ["participant", "condition", "round", "stimulus", "block", "outcome", "score"]
        return pd.DataFrame(rows, columns=columns)

    def _agreement(self, visit: Visit) -> list[int]:
        """Ratings have no right answer. They score by putting first the goal that a standard observer favours."""
        if self.experiment.task != "rate":
            return []
        round_ = visit.round
        assert isinstance(round_, Judgement)
        trial = round_.trials[0]
        given = dict(zip(sorted(round_.worlds[0].goals), visit.events[0]["answers"], strict=True))
        favourite = self._favourites.get(self._id(trial.id, visit.who.condition))
        if favourite not in given or round_.moves < trial.moves:
            return []
        return [int(all(given[favourite] > rating for goal, rating in given.items() if goal != favourite))]

    @cached_property
    def _favourites(self) -> dict[str, str]:
        assert self.study is not None
        try:
            clear = tom.infer_preferences(self.study, progress=False).table().query("p_best > 0.6")
        except InputError as error:  # the ratings must come out whatever the stimuli are
            warnings.warn(
                f"the conditions are not compared, since the standard observer fails on {error}", stacklevel=2
            )
            return {}
        return dict(zip(clear["trial"], clear["goal"], strict=True))

    @cached_property
    def _versions(self) -> bool:
        """Whether any id stands for different things in different conditions."""
        seen: dict[tuple[type, str], Record] = {}
        parts = (
            part for deck in self.decks.values() for round_ in deck if not round_.practice for part in _parts(round_)
        )
        return any(seen.setdefault((type(part), part.id), part).model_dump() != part.model_dump() for part in parts)

    def _id(self, name: str, condition: str) -> str:
        return f"{name}_{condition}" if self._versions else name

    def _placed(
        self, world: tom.World, trial: tom.Trial, condition: str, **changes: Any
    ) -> tuple[tom.World, tom.Trial]:
        place, name, agent = (old and self._id(old, condition) for old in (world.id, trial.id, trial.agent))
        fields = {**vars(trial), "id": name, "world": place, "agent": agent, "start": None, "actions": None}
        return world.model_copy(update={"id": place}), tom.Trial(**fields | changes)

    @cached_property
    def study(self) -> tom.Study | None:
        """The walks that people took, or else those that they judged."""
        pairs = [
            self._placed(
                round_.world,
                round_.trial,
                visit.who.condition,
                id=f"{visit.who.name}_{visit.number}",
                path=visit.paths[0],
                participant=visit.who.name,
                labels=_beside(round_.trial.labels, _labels(visit) | {"stimulus": round_.id}),
            )
            for visit in self.counted
            if isinstance(round_ := visit.round, Walk)
        ]
        for condition, deck in self.decks.items():
            for round_ in deck:
                if isinstance(round_, Judgement) and not round_.practice:
                    pairs += (self._placed(*pair, condition) for pair in zip(round_.worlds, round_.trials, strict=True))
        return tom.Study(*(_once(records) for records in zip(*pairs, strict=True))) if pairs else None

    def ratings(self) -> pd.DataFrame:
        rows = (row for visit in self.counted for row in self._ratings(visit))
        return pd.DataFrame(rows, columns=["participant", "trial", "step", "item", "rating", "condition"])

    def _ratings(self, visit: Visit) -> Iterator[tuple]:
        if not isinstance(round_ := visit.round, Judgement):
            return
        who, answers = visit.who, visit.events[0]["answers"]
        for walker, (world, trial) in enumerate(zip(round_.worlds, round_.trials, strict=True)):
            for number, goal in enumerate(sorted(world.goals)):
                rating = answers[walker] == goal if isinstance(round_, Guess) else answers[number]
                yield who.name, self._id(trial.id, who.condition), round_.moves, goal, int(rating), who.condition

    def log(self) -> tom.Log | None:
        games, plays = {}, []
        for visit in self.counted:
            if isinstance(round_ := visit.round, Match):
                if (name := self._id(round_.game.id, visit.who.condition)) not in games:
                    games[name] = round_.game.model_copy(update={"id": name})
                plays.append(self._play(visit, name, round_.told))
        return tom.Log(games.values(), plays) if plays else None

    def _play(self, visit: Visit, game: str, told: str | None) -> tom.Play:
        who, (ai, human) = visit.who, visit.paths
        return tom.Play(
            id=f"{who.name}_{visit.number}",
            game=game,
            ai=ai,
            human=human,
            participant=who.name,
            agent=who.condition if self.experiment.conditions else Path(self.experiment.agent or "collaborator").name,
            goal=told,
            outcome=visit.result and visit.result["outcome"],
            labels=_labels(visit) | ({"partner": "simulated people"} if self.simulated else {}),
        )


def _where(visit: Visit) -> dict[str, Any]:
    return {"participant": visit.who.name, **_labels(visit), "stimulus": visit.round.id}


def _labels(visit: Visit) -> dict[str, Any]:
    return {"condition": visit.who.condition, "round": visit.number}


def _beside(own: dict[str, Any], ours: dict[str, Any]) -> dict[str, Any]:
    return {f"stimulus_{name}" if name in ours else name: value for name, value in own.items()} | ours


def _parts(round_: Round) -> Sequence[Any]:
    if isinstance(round_, Match):
        return [round_.game]
    return [*round_.worlds, *(round_.trials if isinstance(round_, Judgement) else ())]


def _once(records: Iterable[Any]) -> Iterable[Any]:
    return {record.id: record for record in records}.values()
