"""Plots as shapes for a template to write as SVG."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

WIDTH, HEIGHT = 520, 190
LEFT, RIGHT, TOP, BOTTOM = 56, 512, 10, 168
MOST_LABELS = 8


class Series(NamedTuple):
    name: str
    colour: str  # a class in the style sheet
    values: Sequence[float | None]


class Plot:
    def __init__(
        self, title: str, labels: list[str], series: list[Series], show: Callable[[float], str], stacked: bool
    ) -> None:
        self.title, self.series = title, series
        self.left = LEFT
        self.view_box = f"0 0 {WIDTH} {HEIGHT}"
        self._labels, self._show = labels, show
        self._slot = (RIGHT - LEFT) / len(labels)
        columns = zip(*([value or 0 for value in each.values] for each in series), strict=True)
        highest = max((sum(column) if stacked else max(column) for column in columns), default=0)
        self.empty = not highest
        self._tick = _round_step(highest / 4) if highest else 1
        self._ticks = math.ceil(highest / self._tick) or 1
        self.bars = self._bars() if stacked else []
        self.lines = [] if stacked else [self._line(each) for each in series]

    @property
    def grid(self) -> list[dict[str, Any]]:
        values = [self._tick * index for index in range(self._ticks + 1)]
        return [{"y": self._y(value), "text": self._show(value)} for value in values]

    @property
    def axis(self) -> list[dict[str, Any]]:
        every = math.ceil(len(self._labels) / MOST_LABELS)
        shown = range(len(self._labels) - 1 - every // 2, -1, -every)
        return [{"x": self._x(index), "text": self._labels[index]} for index in shown]

    def _x(self, index: float) -> float:
        return round(LEFT + (index + 0.5) * self._slot, 1)

    def _y(self, value: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * value / (self._tick * self._ticks), 1)

    def _tip(self, series: Series, index: int, value: float) -> str:
        return f"{self._labels[index]}, {series.name}: {self._show(value)}"

    def _bars(self) -> list[dict[str, Any]]:
        bars, below = [], [0.0] * len(self._labels)
        for series in self.series:
            for index, value in enumerate(series.values):
                if value:
                    base, top = self._y(below[index]), self._y(below[index] + value)
                    below[index] += value
                    box = {"x": self._x(index - 0.4), "y": top, "width": round(self._slot * 0.8, 1)}
                    box["height"] = round(base - top, 1)
                    bars.append({**box, "colour": series.colour, "tip": self._tip(series, index, value)})
        return bars

    def _line(self, series: Series) -> dict[str, Any]:
        points, path = [], ""
        for index, value in enumerate(series.values):
            if value is not None:
                x, y = self._x(index), self._y(value)
                points.append({"x": x, "y": y, "tip": self._tip(series, index, value)})
                path += f"{'L' if index and series.values[index - 1] is not None else 'M'}{x} {y}"
        return {"colour": series.colour, "path": path, "points": points}


def _round_step(least: float) -> float:
    """The smallest of 1, 2 and 5 times a power of ten that is at least this."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
