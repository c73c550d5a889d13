"""OCR with RapidOCR, whose wheel includes its models."""

import math
import re
from collections.abc import Iterator
from functools import cache
from hashlib import sha256
from statistics import median
from typing import Any, NamedTuple

from PIL import ImageOps
from PIL.Image import Image, Resampling, Transform

from strictstream.core.errors import Unavailable
from strictstream.documents.backends.layout.lines import Word
from strictstream.documents.backends.layout.text import render_layout
from strictstream.text.errors import UnreadableError
from strictstream.text.normalization import normalize_unicode

_MIN_CONFIDENCE = 0.8  # Regions below it are masked, so that values are not grounded in OCR errors.
_MIN_UPRIGHT_RATIO = 0.7  # The legible fraction above which no other rotation is tried.
_MIN_LEGIBLE_RATIO = 0.4
_MAX_NOISE_REGIONS = 4  # This many illegible regions may be dust on a blank page, or a signature.
_FONT_SIZE_RATIO = 0.75  # Of a region's height.
_MIN_GUTTER_RATIO = 0.5  # Of a region's height.
_MIN_GUTTER_WORDS = 3  # On each side.
_ILLEGIBLE = "[illegible]"
_MARGIN_PIXELS = 24  # The detector misses text that touches the edge.
_MAX_CACHED_REGIONS = 1024

_region_texts: dict[bytes, str] = {}  # An LRU cache by pixel hash, because a sender's letterhead repeats.


class _TextRegion(NamedTuple):
    text: str
    confidence: float
    corners: list[list[float]]  # Clockwise from the top left.

    @property
    def width(self) -> float:
        return math.dist(self.corners[0], self.corners[1])

    @property
    def height(self) -> float:
        return math.dist(self.corners[0], self.corners[3])


def extract_text(image: Image) -> str:
    attempts = []
    for angle in (0, 180, 90, 270):
        attempts.append(_detect_regions(image.rotate(angle, expand=True)))
        if not attempts[-1] or _compute_legible_ratio(attempts[-1]) >= _MIN_UPRIGHT_RATIO:
            break
    regions = max(attempts, key=_compute_legible_ratio)
    if _compute_legible_ratio(regions) >= _MIN_LEGIBLE_RATIO:
        return normalize_unicode(render_layout(_correct_skew(regions)))
    if len(regions) > _MAX_NOISE_REGIONS:
        raise UnreadableError("the scan is not legible")
    return ""


def extract_region_text(image: Image) -> str:
    """Read an upright image from a page with text. It may be a logo or a photograph, so no text is not an error."""
    key = sha256(image.tobytes()).digest()
    if (text := _region_texts.pop(key, None)) is None:
        background: Any = image.getpixel((0, 0))
        regions = _detect_regions(ImageOps.expand(image, _MARGIN_PIXELS, background), upscale=False)
        # A symbol in a logo is often recognized as one character.
        has_text = any(region.confidence >= _MIN_CONFIDENCE and len(region.text) > 1 for region in regions)
        text = normalize_unicode(render_layout(_correct_skew(regions))) if has_text else ""
        text = text or (_ILLEGIBLE if len(regions) > _MAX_NOISE_REGIONS else "")
    _region_texts[key] = text
    if len(_region_texts) > _MAX_CACHED_REGIONS:
        del _region_texts[next(iter(_region_texts))]
    return text


@cache
def _load_engine(upscale: bool) -> Any:
    from rapidocr import RapidOCR

    threads = {f"EngineConfig.onnxruntime.{kind}_op_num_threads": 1 for kind in ("intra", "inter")}
    # Per-line rotation (use_cls) would hide that the whole page is upside down.
    options = {"Global.use_cls": False, "Global.text_score": 0.0, "Global.max_side_len": 6000}
    options |= {} if upscale else {"Det.limit_side_len": 32}
    try:
        return RapidOCR(params=threads | options)
    except Exception as error:
        raise Unavailable(f"the OCR engine failed to start: {type(error).__name__}") from None


def _detect_regions(image: Image, *, upscale: bool = True) -> list[_TextRegion]:
    result = _load_engine(upscale)(image, return_word_box=True)
    if not getattr(result, "txts", None):
        return []
    regions = map(_TextRegion, result.txts, result.scores, result.boxes.tolist(), strict=True)
    words = result.word_results if len(result.word_results) == len(result.txts) else [()] * len(result.txts)
    pairs = zip(regions, words, strict=True)
    return [part for region, boxes in pairs for part in _split_at_gutters(image, region, boxes) if part.text.strip()]


def _split_at_gutters(image: Image, region: _TextRegion, words: Any) -> Iterator[_TextRegion]:
    """The detector sometimes joins the lines of two columns. `words` are (text, confidence, corners) tuples."""
    texts, (top_left, top_right, bottom_right, bottom_left), start = region.text.split(), region.corners, 0
    if len(texts) == len(words) >= 2 * _MIN_GUTTER_WORDS:
        # The word boxes are too approximate to measure a gap, so find the pixel columns without ink.
        width, height = round(region.width), round(region.height)
        quad = [*top_left, *bottom_left, *bottom_right, *top_right]
        strip = image.transform((width, height), Transform.QUAD, quad).convert("L")
        strip = ImageOps.autocontrast(strip.crop((0, height // 4, width, height * 3 // 4 + 1)))
        ink = strip.point(lambda level: 255 * (level < 128)).resize((width, 1), Resampling.BOX).tobytes()
        gaps = list(re.finditer(rb"\0+", ink))
        space_width = median(sorted(len(gap[0]) for gap in gaps)[1 - len(words) :] or [0])
        for gap in (gap for gap in gaps if len(gap[0]) > max(_MIN_GUTTER_RATIO * height, 1.7 * space_width)):
            fraction = sum(gap.span()) / 2 / width
            top, bottom = (
                [a + fraction * (b - a) for a, b in zip(quad[left : left + 2], right, strict=True)]
                for left, right in ((0, top_right), (2, bottom_right))
            )
            end = sum(corners[0][0] + corners[1][0] < 2 * top[0] for _, _, corners in words)
            if start + _MIN_GUTTER_WORDS <= end <= len(texts) - _MIN_GUTTER_WORDS:
                yield _TextRegion(" ".join(texts[start:end]), region.confidence, [top_left, top, bottom, bottom_left])
                start, top_left, bottom_left = end, top, bottom
    corners = [top_left, top_right, bottom_right, bottom_left]
    yield _TextRegion(" ".join(texts[start:]), region.confidence, corners) if start else region


def _compute_legible_ratio(regions: list[_TextRegion]) -> float:
    legible = [region for region in regions if region.confidence >= _MIN_CONFIDENCE and region.width > region.height]
    area = sum(region.width * region.height for region in regions)
    return sum(region.width * region.height for region in legible) / area if area else 0


def _correct_skew(regions: list[_TextRegion]) -> list[Word]:
    """Rotate the coordinates, so that the end of a skewed row is not grouped with the next row."""
    longest = sorted(regions, key=lambda region: region.width)[-max(3, len(regions) // 5) :]
    skew = median(math.atan2(end[1] - start[1], end[0] - start[0]) for start, end, *_ in (p.corners for p in longest))
    cos, sin = math.cos(skew), math.sin(skew)
    words = []
    for region in regions:
        x, y = (sum(corner[axis] for corner in region.corners) / 4 for axis in (0, 1))
        middle, half = x * cos + y * sin, (region.width - region.height) / 2  # The box has a margin around the text.
        text = region.text.strip() if region.confidence >= _MIN_CONFIDENCE else _ILLEGIBLE
        baseline = _FONT_SIZE_RATIO * (y * cos - x * sin)  # Scaled too, because OCR positions rows less precisely.
        words.append(Word(text, middle - half, middle + half, baseline, _FONT_SIZE_RATIO * region.height, spaced=True))
    return words
