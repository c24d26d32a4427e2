"""The plot of a burst: the share delivered against time. It follows the reader's light or dark theme."""

import math
from xml.sax.saxutils import escape

_WIDTH, _HEIGHT = 760, 400
_LEFT, _RIGHT, _TOP, _BOTTOM = 60, 730, 76, 345
_DASHES = ("none", "8 4", "2 4", "10 4 2 4")
_STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 } .title { font-size: 15px; font-weight: 600 }
.paper { fill: #fff } .grid { stroke: #d8dee4 } .line { fill: none; stroke-width: 2.5; stroke-linejoin: round }
.s0 { stroke: #0969da } .s1 { stroke: #bc4c00 } .s2 { stroke: #1a7f37 } .s3 { stroke: #8250df }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .paper { fill: #0d1117 } .grid { stroke: #30363d }
  .s0 { stroke: #58a6ff } .s1 { stroke: #ffa657 } .s2 { stroke: #56d364 } .s3 { stroke: #d2a8ff }
}"""


def _text(x, y, words, anchor="middle", kind="label"):
    return f'<text class="{kind}" x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(words)}</text>'


def _y(share):
    return _BOTTOM - share * (_BOTTOM - _TOP)


def lateness_svg(title, curves):
    """`curves` gives each scheduler's `[seconds, share]` points. The time axis is logarithmic, from 10 ms."""
    lowest, highest = -2, max(0, math.ceil(math.log10(max(curve[-1][0] for curve in curves.values()))))

    def x(seconds):
        return _LEFT + (math.log10(max(seconds, 10**lowest)) - lowest) / (highest - lowest) * (_RIGHT - _LEFT)

    parts = [f'<rect class="paper" width="{_WIDTH}" height="{_HEIGHT}"/>']
    parts.append(_text(_LEFT, 24, f"{title}: share delivered", "start", "title"))
    for share in (0, 0.25, 0.5, 0.75, 1):
        parts.append(f'<path class="grid" d="M{_LEFT} {_y(share):.1f}H{_RIGHT}"/>')
        parts.append(_text(_LEFT - 8, _y(share) + 4, f"{share:.0%}", "end"))
    for seconds in (10**power for power in range(lowest, highest + 1)):
        parts.append(f'<path class="grid" d="M{x(seconds):.1f} {_TOP}V{_BOTTOM}"/>')
        parts.append(_text(x(seconds), _BOTTOM + 18, f"{seconds:g} s"))
    parts.append(_text((_LEFT + _RIGHT) / 2, _HEIGHT - 14, "Time after the scheduled instant (logarithmic)"))
    for index, (name, curve) in enumerate(curves.items()):
        stroke = f'class="line s{index}" stroke-dasharray="{_DASHES[index]}"'
        points = " ".join(f"{x(seconds):.1f},{_y(share):.1f}" for seconds, share in curve)
        left = _LEFT + index * 175
        parts += [f'<polyline {stroke} points="{points}"/>', f'<path {stroke} d="M{left} 50h28"/>']
        parts.append(_text(left + 34, 54, f"{name}, {curve[-1][0]:.2f} s", "start"))
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img">'
    return "\n".join([head, f"<title>{escape(title)}</title><style>{_STYLE}</style>", *parts, "</svg>\n"])
