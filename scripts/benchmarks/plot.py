"""Draws a line chart as SVG."""

import math
from collections.abc import Mapping, Sequence
from html import escape

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 680, 380, 70, 660, 40, 330
COLOURS = ["#777777", "#0072b2", "#d55e00"]


def ticks(highest: float) -> range:
    power = 10 ** max(0, math.floor(math.log10(highest / 6)))
    step = next(factor * power for factor in [1, 2, 5, 10] if 6 * factor * power >= highest)
    return range(0, int(highest) + 1, step)


def text(x: float, y: float, content: object, anchor: str = "middle", more: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" {more}>{escape(str(content))}</text>'


def line_chart(title: str, x_label: str, y_label: str, lines: Mapping[str, Sequence[tuple[float, float]]]) -> str:
    """Both axes start at zero."""
    most_x, most_y = (max(point[axis] for points in lines.values() for point in points) for axis in [0, 1])

    def across(x: float) -> float:
        return LEFT + (RIGHT - LEFT) * x / most_x

    def up(y: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * y / most_y

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif" font-size="13">',
        f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>',
        text(WIDTH / 2, 22, title, more='font-weight="bold"'),
        text((LEFT + RIGHT) / 2, BOTTOM + 40, x_label),
        text(-(TOP + BOTTOM) / 2, 18, y_label, more='transform="rotate(-90)"'),
        *(text(across(x), BOTTOM + 18, x) for x in ticks(most_x)),
    ]
    for y in ticks(most_y):
        parts += [f'<path d="M{LEFT} {up(y):.0f}H{RIGHT}" stroke="#dddddd"/>', text(LEFT - 6, up(y) + 4, y, "end")]
    for number, ((name, points), colour) in enumerate(zip(lines.items(), COLOURS, strict=False)):
        path = " ".join(f"{across(x):.1f},{up(y):.1f}" for x, y in points)
        parts.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts.append(text(LEFT + 12, TOP + 16 + 18 * number, name, "start", f'fill="{colour}"'))
    return "\n".join([*parts, "</svg>\n"])
