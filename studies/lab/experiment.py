"""The file that describes an experiment."""

import re
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from tom.data.reading.documents import read_document, read_text
from tom.data.records import Folded, Name, Record, known_keys
from tom.errors import InputError, at, unknown

MAX_ROUNDS, MAX_POOL, MAX_PARTICIPANTS, MAX_ANSWER = 1000, 5000, 20_000, 2000
LIKELIHOOD = ("Very unlikely", "Unlikely", "Neither", "Likely", "Very likely")
TEAMMATES, WALKERS = ("collaborator", "shortest-path"), ("optimal", "boltzmann", "maxent", "human")
AGENT_NAMES = TEAMMATES + WALKERS
ONLY_FOR = {
    "players": ("walk", "guess"),
    "board": ("walk", "guess", "team"),
    "bonus": ("walk", "guess", "team"),
    "agent": ("walk", "guess", "team"),
    "population": ("walk", "team"),
    "beliefs": ("walk", "team"),
    "steps": ("walk", "team"),
    "explicable": ("guess",),
    "feedback": ("guess",),
    "levels": ("rate",),
}
FREE_TO_EDIT = {"title", "consent", "instructions", "prompt", "check", "survey", "attempts", "failed", "thanks"}
FREE_TO_EDIT |= {"code", "redirect", "participants", "idle_minutes", "ask_id"}

Pages = Annotated[tuple[str, ...], BeforeValidator(lambda pages: [pages] if isinstance(pages, str) else pages)]


class Question(Record):
    """Answered by one of the `options`, by a number in `range`, or else in words."""

    question: str
    options: tuple[Name, ...] = ()
    range: tuple[float, ...] | None = None
    required: bool = False

    @model_validator(mode="after")
    def _answerable(self) -> Self:
        if len(set(self.options)) < len(self.options) or len(self.options) == 1:
            raise ValueError("give two or more options, all different")
        if self.range and (self.options or len(self.range) != 2 or not self.range[0] < self.range[1]):
            raise ValueError("a range is [lowest, highest], and takes the place of options")
        return self

    def asked(self) -> dict[str, Any]:
        return self.model_dump(include=set(Question.model_fields))

    def check(self, answer: object) -> None:
        if answer is None:
            fits = not self.required
        elif self.range:
            fits = isinstance(answer, int | float) and self.range[0] <= answer <= self.range[1]
        else:
            fits = answer in self.options if self.options else isinstance(answer, str) and bool(answer.strip())
        if not fits:
            raise InputError(f"That is not an answer to: {self.question}")


class CheckQuestion(Question):
    answer: Name
    required: bool = True

    @model_validator(mode="after")
    def _keyed(self) -> Self:
        if self.answer not in self.options:
            raise ValueError(f"the answer {self.answer!r} is not among the options")
        return self


class SurveyQuestion(Question):
    id: Name


class Condition(Record):
    """What may differ between conditions. The experiment's own values are the defaults."""

    agent: Name | None = None
    population: Name | None = None
    beliefs: bool = False
    explicable: bool = False
    stimuli: Name | None = None
    practice: Name | None = None
    instructions: Pages = ()
    prompt: str | None = None


class Experiment(Condition):
    title: Name
    task: Annotated[Literal["walk", "guess", "team", "rate"], Folded]
    consent: str
    conditions: dict[Name, Condition] = Field(default_factory=dict, max_length=50)

    players: int = Field(1, ge=1, le=2)
    board: Annotated[Literal["shared", "twin"], Folded] = "shared"
    rounds: int | None = Field(None, ge=1, le=MAX_ROUNDS)
    pool: int | None = Field(None, ge=1, le=MAX_POOL)
    steps: int | None = Field(None, ge=1, le=1000)
    tutorial: int = Field(2, ge=0, le=20)
    feedback: bool = False
    levels: tuple[Name, ...] = Field(LIKELIHOOD, min_length=3, max_length=11)
    seed: int = Field(0, ge=0, le=2**32)

    check: tuple[CheckQuestion, ...] = Field((), max_length=50)
    attempts: int = Field(2, ge=1, le=100)
    failed: str = "Some answers were not right, so you cannot go on with this study. Please return it. Thank you."
    survey: tuple[SurveyQuestion, ...] = Field((), max_length=50)
    thanks: str = "Your answers have been saved."

    participants: int = Field(MAX_PARTICIPANTS, ge=1, le=MAX_PARTICIPANTS)
    idle_minutes: float = Field(30, gt=0)
    ask_id: bool = True
    bonus: Decimal = Field(Decimal(0), ge=0, le=100)
    currency: Name = "$"
    code: Name | None = None
    redirect: Name | None = None

    file: Path | None = Field(None, exclude=True)  # for messages

    if TYPE_CHECKING:  # fields take loose forms, which their stored types would deny

        def __init__(self, /, **fields: Any) -> None: ...

    @classmethod
    def from_entry(cls, entry: object) -> Self:
        return cls(**known_keys(entry, (key for key in cls.model_fields if key != "file")))

    @field_validator("conditions", mode="before")
    @classmethod
    def _named(cls, given: Any) -> Any:
        if isinstance(given, list) and all(isinstance(name, str) for name in given):
            given = dict.fromkeys(given)
        if not isinstance(given, dict):
            raise ValueError("give each condition's name, and under it the settings that differ")
        return {name: _part(Condition, entry or {}, name) for name, entry in given.items()}

    @field_validator("check", "survey", mode="before")
    @classmethod
    def _questions(cls, given: Any, field: Any) -> Any:
        if not isinstance(given, list):
            raise ValueError("give a list of questions")
        kind = CheckQuestion if field.field_name == "check" else SurveyQuestion
        return [_part(kind, entry, f"question {n}") for n, entry in enumerate(given, 1) if entry]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for key in sorted(self.model_fields_set.union(*(c.model_fields_set for c in self.conditions.values()))):
            if self.task not in ONLY_FOR.get(key, [self.task]):
                raise ValueError(f"{key!r} means nothing in the task {self.task}; it is for {', '.join(ONLY_FOR[key])}")
        ids = ["participant", "condition", *(question.id for question in self.survey)]
        if len(set(ids)) < len(ids):
            raise ValueError("survey: each question needs an id of its own, other than participant and condition")
        if self.redirect and not self.redirect.startswith(("https://", "http://")):
            raise ValueError("redirect: give a whole address, which begins with https://")
        return self

    @cached_property
    def arms(self) -> dict[str, Condition]:
        """Each condition with its defaults filled in. There is always at least one."""
        common = self.model_dump(include=set(Condition.model_fields))
        own = {name: condition.model_dump(exclude_unset=True) for name, condition in self.conditions.items()}
        return {name: Condition(**common | changes) for name, changes in (own or {"all": {}}).items()}

    @property
    def usual_rounds(self) -> int:
        """Of random stimuli, where the file does not say. A rating task counts robots."""
        return 8 if self.task == "rate" else 30

    def money(self, points: int) -> Decimal:
        return round(points * self.bonus, 2)


def _part(kind: type[Record], entry: object, place: object) -> Record:
    with at(place):
        return kind.from_entry(entry)


def load_experiment(path: str | Path) -> Experiment:
    """The files that it names are found from its own folder."""
    path = Path(path).expanduser()
    document = read_document(path)
    with at(path):
        experiment = Experiment.from_entry(document)
        located = {name: _located(condition, path.parent) for name, condition in experiment.conditions.items()}
        return Experiment(**_located(experiment, path.parent) | {"conditions": located}, file=path)


def _text(given: str, folder: Path) -> str:
    """A text, or the file that it names."""
    if not re.fullmatch(r".{1,100}\.(md|txt)", given.strip(), re.IGNORECASE) or "://" in given:
        return given
    with at(file := folder / given.strip()):
        return read_text(file)


def _located(condition: Condition, folder: Path) -> dict[str, Any]:
    settings = condition.model_dump(mode="json", exclude_unset=True)
    for key in settings.keys() & {"consent", "instructions", "failed", "thanks"}:
        texts = [_text(text, folder) for text in (settings[key] if key == "instructions" else [settings[key]])]
        settings[key] = texts if key == "instructions" else texts[0]
    for key in settings.keys() & {"agent", "population", "stimuli", "practice"}:
        if key == "agent" and settings[key].lower() in AGENT_NAMES:
            settings[key] = settings[key].lower()
        elif (file := folder / Path(settings[key]).expanduser()).exists():
            settings[key] = str(file.resolve())
        else:
            named = f"; {unknown('agent', settings[key], AGENT_NAMES)}" * (key == "agent")
            raise InputError(f"{key}: there is no file or folder {file}{named}")
    return settings
