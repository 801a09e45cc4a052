"""Plots of goal inference."""

from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from .drawing import GREY, Canvas, draw_map, legend, looks, place, probability_axis, style

if TYPE_CHECKING:
    from tom.results.goals import GoalResult

MOST_LINES = 8


@style()
def goal_figure(result: "GoalResult", name: str, canvas: Canvas) -> Figure:
    trial, belief = result.study.trial(name), result.belief(name)
    world = result.study.worlds[trial.world]
    figure, goal_looks = canvas(figsize=(5.6, 2.35)), looks(world.goals)
    draw_map(place(figure, 0.05, 0.2, 1.95, 1.95), world, trial.path, goal_looks)

    axes = place(figure, 2.65, 0.42, 2.85, 1.48)
    for step in trial.judgement_steps or ():
        if step < trial.moves:
            axes.axvline(step, color=GREY, linewidth=0.6, linestyle=":")
    likeliest, lines = belief.max().nlargest(MOST_LINES).index, dict[str, object]()
    for goal in (goal for goal in belief if goal in likeliest):
        look, every = goal_looks[goal], max(1, len(belief) // 15)
        # Markers shrink from line to line, so that equal beliefs do not hide one another.
        size = max(5.5 - 1.5 * len(lines), 2.5)
        (lines[goal],) = axes.plot(
            belief[goal], color=look.colour, marker=look.marker, markersize=size, markevery=every
        )
    probability_axis(axes, "P(goal)")
    axes.set_xlabel("Moves seen")
    columns = min(len(lines), max(2, 36 // (max(map(len, lines)) + 6)))
    options = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderpad": 0, "borderaxespad": 0.2, "labelspacing": 0.1}
    legend(axes, dict(list(lines.items())[: 2 * columns]), ncols=columns, handlelength=1.3, columnspacing=1, **options)
    return figure
