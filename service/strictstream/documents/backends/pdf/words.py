"""Extracts positioned words from the active text objects of a page."""

import ctypes
import math
import re
import unicodedata
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from itertools import repeat
from operator import itemgetter
from typing import Any

import pypdfium2.raw as raw

from strictstream.documents.backends.layout.bidi import RTL_LETTER
from strictstream.documents.backends.layout.lines import Word, group_rows
from strictstream.documents.backends.pdf import native
from strictstream.documents.backends.pdf.native import Box, Handle, Output
from strictstream.documents.backends.pdf.strikethrough import Strikethroughs

WordsByAngle = defaultdict[int, list[Word]]  # The key is the text direction in degrees; coordinates follow it.
GlyphFilter = Callable[[str, Box], bool]

_TOKEN = re.compile(r"[^ \r\n\t]+")
_LINE_END_HYPHEN = "\x02"  # The code that PDFium gives a hyphen at the end of a line.
_VISUAL_LAM_ALEF = re.compile("[\u0622\u0623\u0625\u0627]\u0644")
_WINGDINGS = dict(zip("\uf0fe\uf0fd\uf078\uf0a8\uf06f\uf0fc\uf0fb", "☑☒☒☐☐✓✗", strict=True))
_WINGDINGS_NAME = re.compile(rb"Wingdings(?![ -]?[23])")
_PRIVATE_SYMBOL = re.compile(f"[{''.join(_WINGDINGS)}]")
_LOOSE_BOX, _GLYPH_BOX, _ORIGIN, _MATRIX = Output(4, "f"), Output(4, "d"), Output(2, "d"), Output(6, "f")
_MIN_HEIGHT = 1.5  # In points. Smaller text is illegible.
# In font sizes.
_MAX_LETTER_GAP = 0.25
_MAX_RTL_GAP = 0.2
_MAX_POINTED_GAP = 0.6  # PDFium reports too narrow a box for a letter with vowel points.


def extract_words(page: Any, strikethroughs: Strikethroughs, is_visible: GlyphFilter | None = None) -> WordsByAngle:
    with closing(page.get_textpage()) as text_page:
        extractor = _WordExtractor(text_page, strikethroughs, is_visible)
        if not extractor.text.isascii() and RTL_LETTER.search(extractor.text):
            extractor.add_visual_words()
        else:
            extractor.add_words()
        return extractor.words


def compute_word_box(word: Word, angle: int) -> Box:
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    corners = ((word.left, word.baseline - 0.85 * word.size), (word.right, word.baseline + 0.25 * word.size))
    xs, ys = zip(*((along * cos + down * sin, along * sin - down * cos) for along, down in corners), strict=True)
    return min(xs), min(ys), max(xs), max(ys)


class _WordExtractor:
    def __init__(self, text_page: Any, strikethroughs: Strikethroughs, is_visible: GlyphFilter | None) -> None:
        self.words: WordsByAngle = defaultdict(list)
        self._handle = native.get_handle(text_page)
        self.text = _get_text(text_page, self._handle)
        self._strikethroughs, self._is_visible = strikethroughs, is_visible
        self._styles: dict[tuple[bytes, float], tuple[int, float, float, float]] = {}

    def add_words(self) -> None:
        """Measure a token by its first and last character, unless it may have several parts."""
        handle, text, horizontal, rules = self._handle, self.text, self.words[0], self._strikethroughs.positions
        get_object, get_origin, get_box = native.get_char_object, native.get_char_origin, native.get_loose_box
        (x_pointer, y_pointer), box_pointer = _ORIGIN.pointers, _LOOSE_BOX.pointers[0]
        origin, box = memoryview(_ORIGIN.buffer).cast("B").cast("d"), memoryview(_LOOSE_BOX.buffer).cast("B").cast("f")
        spans = list(map(re.Match.span, _TOKEN.finditer(text)))
        objects = [*map(get_object, repeat(handle), map(itemgetter(0), spans), strict=False), None]
        previous: Word | None = None
        current_object, angle, size, ascent, descent = None, 0, 0.0, math.inf, math.inf
        for (start, end), text_object, next_object in zip(spans, objects, objects[1:], strict=False):
            length = end - start
            if not self._is_visible and (
                text_object == next_object or length == 1 or text_object == get_object(handle, end - 1)
            ):
                get_origin(handle, start, x_pointer, y_pointer)
                get_box(handle, end - 1, box_pointer)
                left, y, right = origin[0], origin[1], box[2]
                # Horizontal text with the previous ascent and descent has the previous style.
                if text_object != current_object and (
                    angle or not (-0.01 < box[1] - y - ascent < 0.01 and -0.01 < y - box[3] - descent < 0.01)
                ):
                    angle, size, _, _ = self._get_style(start)
                    ascent, descent = box[1] - y, y - box[3]
                current_object = text_object
                if (
                    not angle
                    and size > _MIN_HEIGHT
                    and 0.2 * length < (right - left) / size < 0.62 * length + 0.25
                    and (not rules or bisect_left(rules, y + 0.1 * size) == bisect_left(rules, y + 0.6 * size))
                ):
                    # Whether PDFium generated a space matters only in a gap that is too narrow or too wide for one.
                    if previous and previous.spaced and not 0.15 < (gap := (left - previous.right) / size) < 0.35:
                        previous.spaced = gap < 1 and not native.is_generated(handle, start - 1)
                    previous = Word(text[start:end], left, right, -y, size, text[end : end + 1] == " ")
                    horizontal.append(previous)
                    continue
            if previous and previous.spaced:
                previous.spaced = not native.is_generated(handle, start - 1)
            previous = None
            self._add_characters(start, end, _MAX_LETTER_GAP)

    def add_visual_words(self) -> None:
        """Order glyphs by position: PDFium reverses some right-to-left runs and not others."""
        for token in _TOKEN.finditer(self.text):
            self._add_characters(*token.span(), -math.inf)
        for space in re.finditer(" ", self.text):
            if not native.is_generated(self._handle, space.start()):
                self._add_characters(*space.span(), -math.inf)
        for angle, glyphs in self.words.items():
            self.words[angle] = [word for row in group_rows(glyphs) for word in self._join_glyphs(row)]

    def _add_characters(self, start: int, end: int, max_gap: float) -> None:
        """Add a word for each run of characters that share a baseline and are less than `max_gap` apart."""
        handle, text, rules = self._handle, self.text, self._strikethroughs
        word: Word | None = None
        rule: int | None = None
        previous_box = None
        angle, cos, sin, is_crossed = 0, 1.0, 0.0, False
        get_box, pointer, is_visible = native.get_loose_box, _LOOSE_BOX.pointers[0], self._is_visible
        unpack, buffer = _LOOSE_BOX.unpack, _LOOSE_BOX.buffer
        for index in range(start, end):
            get_box(handle, index, pointer)
            left, top, right, bottom = box = unpack(buffer)
            if is_visible and text[index] != " " and not is_visible(text[index], self._get_glyph(index)):
                word = None
                continue
            if word and previous_box:
                is_level = top == previous_box[1] and bottom == previous_box[3] and not angle and not is_crossed
                if is_level and -0.3 < (left - word.right) / word.size < max_gap:
                    word.text += text[index]
                    word.right, previous_box = right, box
                    continue
                if box == previous_box:  # The letters of a ligature.
                    word.text += text[index]
                    continue
            previous_box = box
            native.get_char_origin(handle, index, *_ORIGIN.pointers)
            x, y = _ORIGIN.unpack(_ORIGIN.buffer)
            previous_rule, rule = (
                rule,
                rules.find_rule((left + right) / 2, y, word.size) if word and is_crossed else None,
            )
            if word and (
                rule != previous_rule
                or not -0.8 < (x * cos + y * sin - word.right) / word.size < max_gap
                or abs(x * sin - y * cos - word.baseline) > 0.15 * word.size
            ):
                word = None
            if not word:
                angle, size, cos, sin = self._get_style(index)
                if size <= _MIN_HEIGHT and (size := top - bottom) <= _MIN_HEIGHT:  # A bitmap font reports no size.
                    continue
                word = Word("", x * cos + y * sin, 0, x * sin - y * cos, size)
                self.words[angle].append(word)
                is_crossed = not angle and rules.crosses_line(y, size)
                if rule := rules.find_rule((left + right) / 2, y, size) if is_crossed else None:
                    rules.add_word(rule, word)
                if max_gap < 0 and not angle:
                    word.left = left
            word.text += text[index]
            word.right = (right if cos > 0 else left) * cos + (top if sin > 0 else bottom) * sin
        if word and max_gap > 0:
            word.spaced = text[end : end + 1] == " " and not native.is_generated(handle, end)

    def _join_glyphs(self, row: list[Word]) -> list[Word]:
        marks = [glyph for glyph in row if unicodedata.combining(glyph.text[0])]
        bases = [glyph for glyph in row if not unicodedata.combining(glyph.text[0])]
        for glyph in bases:
            # A ligature's letters are in logical order, except that PDFium reverses some of lam and alef.
            if len(glyph.text) > 1 and RTL_LETTER.match(glyph.text) and not _VISUAL_LAM_ALEF.fullmatch(glyph.text):
                glyph.text = glyph.text[::-1]
        bases.sort(key=lambda glyph: glyph.left + glyph.right)
        centers = [glyph.left + glyph.right for glyph in bases]
        for mark in marks if bases else ():
            index = bisect_left(centers, center := mark.left + mark.right)
            is_left = index == len(bases) or (index > 0 and center - centers[index - 1] < centers[index] - center)
            base = bases[index - is_left]
            base.text = mark.text + base.text if RTL_LETTER.match(mark.text) else base.text + mark.text
            base.left, base.right = min(base.left, mark.left), max(base.right, mark.right)
        words: list[Word] = []
        max_gap = _MAX_POINTED_GAP if marks and any(glyph.text == " " for glyph in bases) else _MAX_RTL_GAP
        for glyph in bases:
            last = words[-1] if words else None
            if glyph.text.isspace():
                if last and glyph.right > glyph.left:
                    last.spaced = True
            elif (
                last
                and not last.spaced
                and glyph.left - last.right < max_gap * glyph.size
                and abs(glyph.baseline - last.baseline) < 0.15 * glyph.size
                and self._strikethroughs.get_rule(glyph) == self._strikethroughs.get_rule(last)
            ):
                last.text += glyph.text
                last.right = max(last.right, glyph.right)
            else:
                words.append(glyph)
        return words

    def _get_glyph(self, index: int) -> Box:
        native.get_glyph_box(self._handle, index, *_GLYPH_BOX.pointers)
        left, right, bottom, top = _GLYPH_BOX.unpack(_GLYPH_BOX.buffer)
        return left, bottom, right, top

    def _get_style(self, index: int) -> tuple[int, float, float, float]:
        """Return the angle, the font size on the page, and the angle's cosine and sine."""
        native.get_char_matrix(self._handle, index, _MATRIX.pointers[0])
        key = _MATRIX.buffer.raw[:16], native.get_font_size(self._handle, index)
        if (style := self._styles.get(key)) is None:
            a, b, c, d, _, _ = _MATRIX.unpack(_MATRIX.buffer)
            angle = round(math.degrees(math.atan2(b, a)) / 5) * 5 % 360
            radians = math.radians(angle)
            style = angle, abs(key[1]) * math.hypot(c, d), math.cos(radians), math.sin(radians)
            self._styles[key] = style
        return style


def _get_text(text_page: Any, handle: Handle) -> str:
    """Return one character for each character index of `text_page`."""
    count = text_page.count_chars()
    buffer = (ctypes.c_ushort * (2 * count + 1))()
    length = raw.FPDFText_GetText(text_page, 0, count, buffer) - 1 if count else 0
    text = bytes(buffer)[: 2 * max(0, length)].decode("utf-16-le", "surrogatepass")
    if len(text) != count or "\ufffe" in text:
        text = "".join([chr(min(code, 0x10FFFF)) for code in map(native.get_char_code, repeat(handle), range(count))])
    if not text.isascii():
        text = _PRIVATE_SYMBOL.sub(lambda match: _map_symbol(text_page, match.start(), match[0]), text)
    return text.replace(_LINE_END_HYPHEN, "-")


def _map_symbol(text_page: Any, index: int, symbol: str) -> str:
    name = ctypes.create_string_buffer(64)
    raw.FPDFText_GetFontInfo(text_page, index, name, len(name), None)
    return _WINGDINGS[symbol] if _WINGDINGS_NAME.search(name.value) else symbol
