"""Everything that is ever sent to a browser."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

from markdown_it import MarkdownIt

from tom.reports.looks import looks

from . import recruiters
from .experiment import Question
from .lab import Lab
from .rounds import Judgement, Match, Round
from .store import Participant

STATUSES = ("finished", "active", "left", "excluded")


@cache
def _html(text: str) -> str:
    """Markdown, in which tags stay text and nothing is loaded."""
    return MarkdownIt("js-default").disable("image").render(text)


def welcome(lab: Lab, link: dict[str, str]) -> dict[str, Any]:
    """Before consent. `memory` is the name under which this browser keeps this person's key."""
    experiment, recruit = lab.experiment, recruiters.recruit(link)
    return {
        "title": experiment.title,
        "memory": lab.sign("memory", recruit and recruit.casefold())[:16],
        "casual": lab.casual,
        "consent": _html(experiment.consent),
        "ask_id": experiment.ask_id and not recruit,
        "refusal": lab.refusal(link, recruit),
    }


async def screen(lab: Lab, who: Participant) -> dict[str, Any]:
    async with who.busy:
        experiment, state, round_ = lab.experiment, who.state, lab.round(who, who.screen)
        view: dict[str, Any] = {"turn": state.turn, "screen": "round" if round_ else who.screen}
        view["progress"] = who.progress
        pages = [_html(page) for page in experiment.arms[who.condition].instructions]
        if round_:
            view |= await _round(lab, who, round_)
        elif who.screen == "instructions":
            view |= {"pages": pages}
        elif who.screen == "check":
            view |= _form(lab, experiment.check)
            view |= {"pages": pages, "mistakes": state.mistakes, "attempts": experiment.attempts}
        elif who.screen == "survey":
            view |= _form(lab, experiment.survey)
        elif who.screen == "excluded":
            return view | {"text": _html(experiment.failed)}
        elif lab.casual:
            view |= {"points": state.points, "rounds": len(who.script) - 1}
        else:
            view |= {"text": _html(experiment.thanks), "code": lab.code, "bonus": _bonus(lab, who)}
            view |= recruiters.way_back(who.link, who.recruit, lab.code, experiment.redirect)
        coming = next((place for place in who.script[state.place + 1 :] if isinstance(place, int)), None)
        if coming is not None and isinstance(lab.round(who, coming), Match):
            lab.teammates.reserve(who, coming)
        return view


def _form(lab: Lab, questions: Sequence[Question]) -> dict[str, Any]:
    return {"questions": [question.asked() for question in questions], "form": lab.form(questions)}


async def _round(lab: Lab, who: Participant, round_: Round) -> dict[str, Any]:
    experiment, state = lab.experiment, who.state
    arm, deck = experiment.arms[who.condition], lab.decks[who.condition]
    alike = [place for place in who.script if isinstance(place, int) and deck[place].practice == round_.practice]
    blocks = list(dict.fromkeys(deck[place].block for place in alike))
    parts = [place for place in alike if deck[place].block == round_.block]
    walks = list(dict.fromkeys(_walk(deck[place]) for place in parts))
    goals = sorted({goal for place in parts for world in deck[place].worlds for goal in world.goals})
    view = {
        "task": experiment.task,
        "prompt": arm.prompt,
        "practice": round_.practice,
        "block": (blocks.index(round_.block) + 1, len(blocks)),
        "part": (walks.index(seen := _walk(round_)) + 1, len(walks)),
        "again": any(_walk(deck[place]) == seen for place in parts[: parts.index(int(who.screen))]),
        "looks": [(goal, look.colour, look.marker) for goal, look in looks(goals).items()],
        "result": state.result,
        **round_.scene(state.steps),
    }
    if isinstance(round_, Judgement):  # a running score would give the answers away
        return view | {"levels": experiment.levels if experiment.task == "rate" else None}
    if isinstance(round_, Match) and (arm.beliefs or len(state.steps) == 1):
        # A game opens only once its AI is ready, so that no move waits for a plan.
        seat = await lab.teammates.thought(who, int(who.screen), state.steps)
        view |= {"mind": seat.mind} if arm.beliefs else {}
    elif isinstance(round_, Match) and not state.result:
        lab.teammates.think_ahead(who, int(who.screen), state.steps)
    return view | {"points": state.points, "bonus": _bonus(lab, who)}


def _walk(round_: Round) -> str:
    return round_.trials[0].id if isinstance(round_, Judgement) else round_.id


def _bonus(lab: Lab, who: Participant) -> str | None:
    return f"{lab.experiment.currency}{lab.experiment.money(who.state.points)}" if lab.experiment.bonus else None


def progress(lab: Lab) -> dict[str, Any]:
    """For the researcher."""
    people = [
        {
            "participant": who.name,
            "id": who.recruit,
            "role": who.role,
            "condition": who.condition,
            "status": who.status(lab.experiment.idle_minutes),
            "progress": who.progress,
            "minutes": who.minutes,
            "points": who.state.points,
            "token": who.token,
        }
        for who in lab.participants.values()
    ]
    counts = Counter((row["condition"], row["status"]) for row in people if row["role"] == "person")
    conditions = [{"condition": name} | {status: counts[name, status] for status in STATUSES} for name in lab.decks]
    return {"title": lab.experiment.title, "code": lab.code, "conditions": conditions, "participants": people}
