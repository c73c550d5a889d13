"""Whether two spellings can name the same organisation or person."""

import re
import unicodedata
from functools import lru_cache

_ASCII_WORD = re.compile(r"[a-z0-9]+")
_MARKS_ON_LATIN = re.compile(r"(?<=[a-z])[\u0300-\u036f]+")
# Scripts that put no space between words: Thai, Lao, Myanmar, Khmer, kana, Han, and Hangul after NFKD.
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u1000-\u11ff\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_TRANSLITERATIONS = str.maketrans(
    {"ø": "o", "æ": "a", "œ": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "\u0131": "i"}
)
_DIGRAPHS = re.compile(r"(?<=[aou])e|(?<=a)a")  # Mueller for Müller, Aagaard for Ågård.
_STOP_WORDS = frozenset(["the", "and", "und", "et", "y", "og", "och", "en", "и"])
_MIN_TRUNCATED_LENGTH = 4

# Forms that are not listed still match if one spelling omits or abbreviates them.
_LEGAL_FORMS = """
    ltd, limited, co, company, co ltd, company limited, inc, incorporated, corp, corporation, llc, llp, lp,
    plc, pty ltd, pte ltd, pvt ltd, private limited, limited liability company, gmbh, mbh, ag, kg, ohg, ug,
    gbr, se, ek, ev, gmbh co kg, gesellschaft mit beschränkter haftung, aktiengesellschaft, sa, sas, sarl,
    eurl, société anonyme, srl, spa, snc, sl, slu, sa de cv, sociedad anónima, sociedad limitada, lda, ltda,
    bv, nv, vof, ab, aktiebolag, as, asa, aps, oy, oyj, sp z oo, sro, kft, zrt, doo, oü, uab, sia, ltd şti,
    sdn bhd, bhd, pt, tbk, kk, jsc, ооо, оао, зао, пао, ао, тов, ип, общество с ограниченной ответственностью,
    αε, επε, בעמ, ذمم, شركة, 株式会社, 株, 有限会社, 合同会社,
    有限公司, 有限责任公司, 股份有限公司, 주식회사, 주, บริษัท, จำกัด
"""


def split_words(text: str) -> list[str]:
    """The words of `text`, without case, punctuation, or accents on Latin letters."""
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    text = _MARKS_ON_LATIN.sub("", unicodedata.normalize("NFKD", text).casefold())
    return "".join(c if c.isalnum() or unicodedata.category(c)[0] == "M" else " " for c in text).split()


LEGAL_FORMS = tuple("".join(split_words(form)) for form in _LEGAL_FORMS.split(","))
_LEGAL_FORM_SET = frozenset(LEGAL_FORMS)
_UNSPACED_FORMS = "|".join(sorted((form for form in LEGAL_FORMS if _UNSPACED.match(form)), key=len, reverse=True))
_ATTACHED_FORM = re.compile(f"^(?:{_UNSPACED_FORMS})(?=..)|(?<=..)(?:{_UNSPACED_FORMS})$")


def strip_legal_forms(words: list[str]) -> list[str]:
    """`words` without the legal forms at either end, however those are split into words. At least one word remains."""
    for index in range(1, len(words)):
        if "".join(words[index:]) in _LEGAL_FORM_SET:
            return strip_legal_forms(words[:index])
    for index in range(len(words) - 1, 0, -1):
        # In the Latin script, a short first word such as AB or SA is more often the initials of the name.
        if (form := "".join(words[:index])) in _LEGAL_FORM_SET and (len(form) > 2 or not form.isascii()):
            return strip_legal_forms(words[index:])
    return [_ATTACHED_FORM.sub("", word) or word for word in words]


@lru_cache(4096)
def _normalize_name(name: str) -> tuple[str, ...]:
    words = split_words(name)
    words = strip_legal_forms([word for word in words if word not in _STOP_WORDS] or words)
    return tuple(_DIGRAPHS.sub("", word.translate(_TRANSLITERATIONS)) for word in words)


def is_same_name(first: str, second: str) -> bool:
    """True if one name is the other with words omitted, reordered, truncated or abbreviated."""
    if first == second:
        return True
    short, long = sorted((_normalize_name(first), _normalize_name(second)), key=lambda words: len("".join(words)))
    return set(short) <= set(long) or _is_truncation(short, long) or _is_abbreviation(short, long)


def _is_truncation(short: tuple[str, ...], long: tuple[str, ...]) -> bool:
    text = "".join(short)
    if _UNSPACED.search(text):
        return len(text) > 1 and text in "".join(long)
    for index in range(len(long)):
        if (rest := "".join(long[index:])).startswith(text):
            ends_at_word = any("".join(long[index:end]) == text for end in range(index + 1, len(long) + 1))
            if ends_at_word or (len(text) >= _MIN_TRUNCATED_LENGTH and not rest[len(text)].isdigit()):
                return True
    return False


def _is_abbreviation(short: tuple[str, ...], long: tuple[str, ...]) -> bool:
    """The initials of `long`; or its first word, followed by a contraction of each later word or their initials."""
    if len(long) > 2 and "".join(short) == "".join(word[0] for word in long):
        return True
    if short[0] != long[0]:
        return False
    differing = [word for word in short if word not in long]
    remaining = [word for word in long if word not in short]
    initials = "".join(word[0] for word in remaining)
    if initials.isalpha() and "".join(differing) == initials:
        return True
    return all(any(_is_contraction(a, b) for b in remaining) for a in differing)


def _is_contraction(short: str, long: str) -> bool:
    letters = iter(long)
    return short.isalpha() and short[0] == long[0] and all(letter in letters for letter in short)
