"""Converts Hebrew and Arabic text from visual order, as it is drawn, to logical order."""

import re

_RTL_LETTERS = "\u0590-\u065f\u066e-\u06ef\u06fa-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"  # Without the Arabic digits.
RTL_LETTER = re.compile(f"[{_RTL_LETTERS}]")
_LTR = rf"[^\W\d_{_RTL_LETTERS}]"
_LTR_LETTER = re.compile(_LTR)
_NUMBER = r"[$€£₪#]?\d+(?:[.,:/\u066b\u066c-]\d+)*[%₪€]?"
# While text is reordered, both tags of struck-out text are this one character, so that they can swap positions.
_TAG = "\x01"
_DELETED_TAG, _TAGGED = re.compile("</?del>"), re.compile(f"{_TAG}(.*?){_TAG}")
_PHRASE = rf"{_TAG}?(?:{_NUMBER})?{_LTR}(?:[^{_RTL_LETTERS}]*(?:{_LTR}|\d))?{_TAG}?"
_LTR_RUN = re.compile(rf"(\[[x ]\]|{_PHRASE}|{_NUMBER})")
_RTL_RUN = re.compile(rf"{_TAG}?[{_RTL_LETTERS}](?:(?:(?!{_LTR}).)*[{_RTL_LETTERS}])?{_TAG}?")
_PARENTHESIS = re.compile(r"((?<!\S)[()](?=\S))|(?<=\S)[()](?!\w)")


def is_right_to_left(text: str) -> bool:
    return len(RTL_LETTER.findall(text)) > len(_LTR_LETTER.findall(_DELETED_TAG.sub("", text)))


def reorder_text(text: str, page_is_rtl: bool) -> str:
    if not RTL_LETTER.search(text):
        return text
    text, tag_count = _DELETED_TAG.subn(_TAG, text)
    if page_is_rtl or is_right_to_left(text):
        text = reverse_text(text)
    else:
        text = _RTL_RUN.sub(lambda run: reverse_text(run[0]), text)
    return _TAGGED.sub(r"<del>\1</del>", text) if tag_count else text


def reverse_text(text: str) -> str:
    runs = [run if index % 2 else run[::-1] for index, run in enumerate(_LTR_RUN.split(text))]
    # Producers differ in whether a mirrored glyph maps to its shape or to its meaning, so position decides.
    return _PARENTHESIS.sub(lambda match: "(" if match[1] else ")", "".join(reversed(runs)))
