"""What a name in a file refers to: a trial of the study, a step and a goal."""

import re
from functools import cache
from typing import NamedTuple

from tom.data.reading.names import Names, words
from tom.data.study import Study
from tom.errors import InputError, unknown

_MEDIA = re.compile(r"""(?:^|[/\\"'=])([^/\\"'=<>]{1,200})\.(?:png|jpe?g|gif|svg|webp|bmp|mp4|webm|mov|ogg)\b""", re.I)


def is_stimulus(text: str) -> bool:
    """Whether this is a name, a picture or a film, and not a prompt or a fixation cross."""
    return bool(re.fullmatch(r"\w[\w./-]*", text) or set(map(str.lower, _MEDIA.findall(text))) - {"fixation"})


class Target(NamedTuple):
    """Any part may be empty. `about` is the rest of the name, which may tell two questions apart."""

    trial: str = ""
    step: str = ""
    item: str = ""
    about: str = ""

    @property
    def parts(self) -> dict[str, str]:
        return {part: text for part, text in self._asdict().items() if text}


class Targets:
    def __init__(self, study: Study) -> None:
        self.study = study
        self.trials = Names(study.trials)
        self.goals = Names(goal for world in study.worlds.values() for goal in world.goals)
        self.items: dict[str, Names] = {}
        """What can be rated in each trial: the goals of all its agent's worlds."""
        shared = cache(Names)
        for chain in study.agents.values():
            goals = shared(tuple(goal for trial in chain for goal in study.worlds[trial.world].goals))
            self.items |= {trial.id: goals for trial in chain}

    def trial(self, text: str) -> str:
        """By its id, or by a picture or a film named after it."""
        if trial := self.trials.find(text):
            return trial
        shown = {self.trials.find(stem) for stem in _MEDIA.findall(text)} - {""}
        return shown.pop() if len(shown) == 1 else ""

    def item(self, trial: str, text: str) -> str:
        return self.items[trial].find(text) if trial else ""

    def given(self, text: str) -> Target:
        """From `trial/step/goal`, or some of these parts."""
        if trial := self.trials.find(text):
            return Target(trial)
        if item := self.goals.find(text):
            return Target(item=item)
        first, *rest = (part.strip() for part in text.split("/"))
        if not rest:
            raise InputError(unknown("trial or goal", text, [*self.goals.exact, *self.trials.exact]))
        if not (trial := self.trials.find(first)):
            raise InputError(unknown("trial", first, self.trials.exact))
        step = rest.pop(0) if rest[0].isdecimal() and not self.item(trial, "/".join(rest)) else ""
        if not (item := self.item(trial, "/".join(rest))) and rest:
            raise InputError(unknown("goal", "/".join(rest), self.items[trial].exact))
        return Target(trial, step, item)

    def spelled(self, text: str, with_trial: bool) -> Target:
        """From a header such as `task1_red`, `task1 step 3 - red` or a whole question."""
        pattern = r"\bstep ?(\d+)\b"
        text = re.sub(r"(?<= )a (?=[a-z])", "", text)  # "Pick a goal" does not name the goal A
        trial, rest = self.trials.take(words(text)) if with_trial else ("", words(text))
        steps = re.findall(pattern, phrase := " ".join(rest))
        item, rest = self.goals.take(words(re.sub(pattern, "", phrase)))
        if trial and len(rest) == 1 and rest[0].isdecimal():
            if int(rest[0]) not in (self.study.trials[trial].judgement_steps or ()):  # task1_9 is not task1
                return Target(item=item, about=f"{trial}_{rest[0]}")
            steps, rest = [rest[0]], ()
        return Target(trial, steps[0] if steps else "", item, " ".join(rest))
