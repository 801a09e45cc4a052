"""Who takes part, and what follows from each thing that they do. Nothing counts until it is stored."""

import asyncio
import hmac
import random
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictInt, StringConstraints

from tom.errors import InputError, unknown

from . import recruiters
from .experiment import MAX_ANSWER, MAX_PARTICIPANTS, Experiment, Question
from .rounds import Decks, Judgement, Match, Round, Walk
from .scripts import write_script
from .store import Participant, State, Store
from .teammates import Teammates

Short = Annotated[str, StringConstraints(max_length=200)]
Words = Annotated[str, StringConstraints(max_length=MAX_ANSWER)]


class Arrival(BaseModel):
    link: dict[Words, Words] = Field(default_factory=dict, max_length=50)


class Consent(Arrival):
    key: str = Field(min_length=32, max_length=200)  # random, so that a repeated request makes no second participant
    id: Short | None = None  # as typed, where the link has none
    resuming: bool = False  # only to find the token again; this is not consent
    role: Literal["person", "simulated", "preview"] = "person"
    condition: Short | None = None  # for a preview


class Action(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    turn: int
    move: Short | None = None
    answers: list[StrictInt | Words | float | None] = Field(default_factory=list, max_length=50)
    form: Short | None = None  # which questions are being answered
    ms: float | None = Field(None, ge=0, le=1e12)  # since the screen was shown


class Lab:
    def __init__(
        self,
        experiment: Experiment,
        decks: Decks,
        store: Store,
        participants: Sequence[Participant],
        teammates: Teammates,
        casual: bool,
    ) -> None:
        self.experiment, self.decks, self.casual = experiment, decks, casual
        self.store, self.teammates = store, teammates
        self.participants = {who.token: who for who in participants}
        self.researcher, self._secret = store.setting("researcher"), store.setting("secret")
        self.code = experiment.code or store.setting("code")
        self._admitting, self._luck = asyncio.Lock(), random.SystemRandom()

    def sign(self, *parts: str | None) -> str:
        return hmac.new(self._secret.encode(), repr(parts).encode(), "sha256").hexdigest()

    def round(self, who: Participant, screen: str | int) -> Round | None:
        return self.decks[who.condition][screen] if isinstance(screen, int) else None

    def _holding_places(self, role: str) -> Counter[str]:
        """Those who fail the check or leave give their place back."""
        peers = (who for who in self.participants.values() if who.role == role)
        idle = self.experiment.idle_minutes
        return Counter(who.condition for who in peers if who.status(idle) in ("active", "finished"))

    def refusal(self, link: dict[str, str], recruit: str | None) -> str | None:
        """Why this person cannot begin."""
        if recruiters.only_looking(link):
            return "Please accept this task on MTurk before you begin."
        # A recruiter's id is no secret, so it must not open the session that it began.
        if recruit and recruit.casefold() in ((who.recruit or "").casefold() for who in self.participants.values()):
            return "This ID has already begun. Go on in the browser where you began, or ask the researcher for a link."
        places = self.experiment.participants - self._holding_places("person").total()
        if places <= 0 or len(self.participants) >= MAX_PARTICIPANTS:
            return "This study is full. Thank you for your interest."
        return None

    async def admit(self, consent: Consent) -> Participant:
        token, experiment = self.sign("token", consent.key), self.experiment
        recruit = recruiters.recruit(consent.link) or (consent.id or "").strip() or None
        async with self._admitting:
            if who := self.participants.get(token):
                if consent.link != who.link and recruiters.recruit(consent.link):  # such as a new assignment
                    await self.store.enrol(replace(who, link=consent.link))
                    who.link = consent.link
                return who
            if consent.resuming:
                raise InputError("There is nothing to resume.")
            if consent.role == "person" and (refusal := self.refusal(consent.link, recruit)):
                raise InputError(refusal)
            if consent.role == "person" and experiment.ask_id and not recruit:
                raise InputError("Please give your ID.")
            if consent.condition not in (None, *self.decks):
                raise InputError(unknown("condition", consent.condition, self.decks))
            taken = self._holding_places(consent.role)
            luck = random.Random(consent.key) if consent.role == "simulated" else self._luck  # so that a pilot repeats
            condition = consent.condition or min(self.decks, key=lambda name: (taken[name], luck.random()))
            name = ("p" if consent.role == "person" else f"{consent.role}-") + luck.randbytes(5).hex()
            script, now = write_script(experiment, condition, self.decks[condition], luck), time.time()
            who = Participant(token, name, consent.role, recruit, consent.link, condition, script, now, State(now))
            who.state = self._entering(who, who.state, 0)
            await self.store.enrol(who)
            self.participants[token] = who
        return who

    async def act(self, who: Participant, action: Action) -> None:
        """An action for any turn but the next is a repeat, or comes from a stale page, and changes nothing."""
        async with who.busy:
            if action.turn != who.state.turn or who.screen in ("finished", "excluded"):
                return
            screen, place, now = who.screen, who.state.place, time.time()
            state, event = await self._follow(who, action)
            state = replace(state, turn=state.turn + 1, time=now)
            await self.store.record(who, {"screen": screen, "time": now, "ms": action.ms, **event}, state)
            who.state = state
            if isinstance(screen, int) and state.place != place:
                self.teammates.release(who, screen)

    async def _follow(self, who: Participant, action: Action) -> tuple[State, dict[str, Any]]:
        """The next state, and what to record."""
        state, round_ = who.state, self.round(who, who.screen)
        onward = self._entering(who, state, state.place + 1)
        if who.screen == "check":
            self._check_answers(self.experiment.check, action)
            passed = action.answers == [question.answer for question in self.experiment.check]
            mistakes = state.mistakes + 1
            again = replace(state, mistakes=mistakes, excluded=mistakes >= self.experiment.attempts)
            return onward if passed else again, {"answers": action.answers, "passed": passed}
        if who.screen == "survey":
            self._check_answers(survey := self.experiment.survey, action)
            return onward, {"answers": {q.id: answer for q, answer in zip(survey, action.answers, strict=True)}}
        if round_ is None or state.result:
            return onward, {}
        if isinstance(round_, Judgement):
            state, event = self._judge(who, round_, action, onward)
        else:
            assert isinstance(round_, Walk | Match)
            moves = await self._moves(who, round_, action.move)
            cells, result = round_.step(state.steps, moves)
            state = replace(state, steps=[*state.steps, cells], result=result)
            event = {"moves": moves, "cells": cells, "result": result}
        earned = sum(event["result"]["scores"]) if event["result"] and not round_.practice else 0
        return replace(state, points=state.points + earned), event

    def _judge(self, who: Participant, round_: Judgement, action: Action, onward: State) -> tuple[State, dict]:
        result = round_.mark(action.answers, len(self.experiment.levels))
        after = self.round(who, who.script[onward.place])
        # The truth waits until nothing more is to be asked about this walk.
        asked_again = after and (after.block, after.practice) == (round_.block, round_.practice)
        shown = result["scores"] and (round_.practice or self.experiment.feedback) and not asked_again
        state = replace(who.state, result=result | {"answers": action.answers}) if shown else onward
        return state, {"answers": action.answers, "result": result}

    async def _moves(self, who: Participant, round_: Walk | Match, move: str | None) -> list[str]:
        if move is None or move not in round_.worlds[-1].moves:
            raise InputError(f"The moves are {', '.join(round_.worlds[-1].moves)}.")
        if isinstance(round_, Walk):
            return [move]
        seat = await self.teammates.thought(who, int(who.screen), who.state.steps)
        return [seat.moves[len(who.state.steps) - 1], move]

    def _entering(self, who: Participant, state: State, place: int) -> State:
        round_ = self.round(who, who.script[place])
        steps = [round_.start] if isinstance(round_, Walk | Match) else []
        return replace(state, place=place, steps=steps, result=None)

    def form(self, questions: Sequence[Question]) -> str:
        """Changes whenever they do, so that answers from a page that was open at a restart cannot be misfiled."""
        return self.sign("form", repr([question.asked() for question in questions]))[:16]

    def _check_answers(self, questions: Sequence[Question], action: Action) -> None:
        if len(action.answers) != len(questions) or action.form not in (None, self.form(questions)):
            raise InputError("The questions have changed. Please reload the page.")
        for question, answer in zip(questions, action.answers, strict=True):
            question.check(answer)
