"""Draws the README's bar chart as SVG."""

from html import escape
from pathlib import Path

WIDTH, LABELS, ROW, MAX_BAR_WIDTH = 720, 250, 26, 380
PRIMARY_COLOR, PEER_COLOR, TEXT_COLOR = "#1f7a5c", "#9aa3ad", "#24292f"


def draw_chart(path: Path, title: str, groups: dict[str, dict[str, float]], unit: str) -> None:
    """Write an SVG to `path`. `groups` maps headings to values by label. The background is opaque, for dark pages."""
    scale = MAX_BAR_WIDTH / max(value for bars in groups.values() for value in bars.values())
    shapes, y = [render_text(16, 28, title, 'font-size="16" font-weight="600"')], 36
    for heading, bars in groups.items():
        y += ROW
        shapes.append(render_text(16, y, heading, 'font-weight="600"'))
        for label, value in bars.items():
            y += ROW
            colour, length = PRIMARY_COLOR if label.startswith("strictstream") else PEER_COLOR, round(value * scale)
            shapes.append(render_text(LABELS - 10, y, label, 'text-anchor="end"'))
            shapes.append(f'<rect x="{LABELS}" y="{y - 14}" width="{length}" height="18" fill="{colour}"/>')
            shapes.append(render_text(LABELS + length + 8, y, f"{value:.1f} {unit}"))
        y += 8
    size = f'width="{WIDTH}" height="{y + 12}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="14" fill="{TEXT_COLOR}">'
    )
    path.write_text("\n".join([head, f'<rect {size} rx="6" fill="white"/>', *shapes, "</svg>\n"]))


def render_text(x: int, y: int, content: str, attributes: str = "") -> str:
    return f'<text x="{x}" y="{y}" {attributes}>{escape(content)}</text>'
