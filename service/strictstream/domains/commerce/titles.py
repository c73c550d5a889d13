"""Finds the titles that say whether a document is an invoice or a credit note."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from strictstream.domains.commerce.vocabulary import COLUMN_TITLE
from strictstream.task.index import DECIMAL_AMOUNT
from strictstream.text.keywords import KeywordPattern
from strictstream.text.normalization import find_line_span


class TitleKind(Enum):
    CREDIT = auto()
    CORRECTION = auto()  # It may lower or raise the amount of an earlier invoice.
    INVOICE = auto()


class Title(NamedTuple):
    kind: TitleKind
    start: int
    end: int
    number: str  # Empty for a title that stands alone.


# Terms that mean a credit note in any context.
CREDIT_TERMS = (
    r"credit[ _-]?(?:note|memo(?:randum)?|invoice|advice)|refund (?:note|invoice|receipt)|cancellation invoice|"
    r"storno-?(?:rechnung|beleg)|rechnungskorrektur|rechnungsstorno|factures? d' ?avoir|note de cr[eé]dit|"
    r"nota (?:de |di )?(?:cr[eèé]dito?|abono|accredito|devolução)|factura (?:de )?abono|credit[ -]?(?:nota|factuur)|"
    r"kredit[ -]?(?:nota|faktura|note)|kredietnota|hyvityslasku|dobropis|jóváíró számla|iade faturasi|nota kredit|"
    r"factur[aă] storno|кредит-нота|кредитно известие|πιστωτικ[οό] τιμολ[οό]γιο|إشعار دائن|חשבונית (?:מס )?זיכוי|"
    r"ใบลดหนี้|返還請求書|クレジットノート|红字发票|贷项通知单|折讓單"
)
_TERMS = {
    TitleKind.CREDIT: rf"{CREDIT_TERMS}|[^\W\d]{{0,14}}gutschrift(?:sanzeige|sbeleg)?s?|avoir|abono|storno|creditering",
    TitleKind.CORRECTION: (
        r"(?:corrective|correction) invoice|adjustment note|korrektur-?(?:rechnung|beleg)|facture rectificative|"
        r"factura rectificativa|fatura re[c]?tificativa|nota di variazione|correctiefactuur|faktura koryguj[aą]ca|"
        r"opravný daňový doklad"
    ),
    TitleKind.INVOICE: (
        r"invoice|[^\W\d]{0,14}rechnung|factu(?:u?r[ae]?)|fattura|fatura(?:-recibo)?|fakt[uú]ra|nota fiscal|lasku|"
        r"számla|請求書"
    ),
}
_TITLE = re.compile(
    rf"(?<![^\W\d])(?:{'|'.join(f'(?P<{kind.name}>{terms})' for kind, terms in _TERMS.items())})"
    r"(?:-?(?:nummer|nr))?(?![^\W\d])"
)
# Every title contains one of these, so the slower pattern runs only on their lines.
_STEM = KeywordPattern(
    r"cr[eèé]dit|kredi|invoice|refund|adjustment|rechnung|storno|gutschrift|korrektur|avoir|abono|nota |fa[ckt]?t[uú]|"
    r"lasku|dobropis|számla|opravný|кредит|πιστωτικ|دائن|זיכוי|ลดหนี้|請求書|クレジット|红字|贷项|折讓"
)
_QUALIFIERS = (
    r"tax|vat|gst|sales|commercial|final|customer|supplier|self[- ]bill\w*|kaufmännische|electr[oó]nica|eletr[oô]nica|"
    r"elettronica|client|simplificada|copy|duplicate|original|kopie|copie|copia|duplicata"
)
_TYPE_LABEL = (
    r"subject|betreff|objet|asunto|oggetto|onderwerp|assunto|(?:document[ _]?)?type|belegart|tipo(?: \w+){0,2}"
)
_BEFORE = re.compile(
    rf"(?:\A|\t|  | [|/-] |/|\()[\W_]*(?:(?:{_TYPE_LABEL})\W+(?:td0[14]\W+)?)?"
    rf"(?:(?!original)(?:{_QUALIFIERS}) |(?:n[°ºo]|n\.º|num[eé]ro|número)\.? (?:de l'|de la |de |d'|da |di )?)*\Z"
)
_AFTER = re.compile(
    rf"(?: (?:{_QUALIFIERS}))*(?: ?\([^()]{{1,40}}\))?"
    r"(?:[ \u00a0.:#-]*(?:(?:number|no|nr|num[eé]ro|número|nummer|n|id)\b|n\.?[°º]|番号)?[ \u00a0\t.:#]*"
    r"(?P<number>(?:[a-z]{1,4} )?(?=[^\s,;]{0,24}[0-9])[a-z0-9][\w/.-]*)|"
    r"[\W_]*?(?:\t|\Z|  | ?[|/] ?| - )|"
    r",? (?:for|to|against|zur?|für|sur|pour|de la|a|su|op|voor|bij) (?:\w+ )?(?:invoice|rechnung|fa[ckt]?tu))"
)
_LETTER_SPACED = re.compile(r"(?<!\w)(?:[^\W\d] {1,3}){4,30}[^\W\d](?!\w)")
_SPACED_LETTERS = re.compile(r" \S  {0,2}\S ")  # A fast prefilter for _LETTER_SPACED.
_TERM_WITHOUT_SPACES = re.compile(_TITLE.pattern.replace(r"[ _-]?", "").replace("[ -]?", "").replace(" ", " ?"))
# UN/CEFACT 1001, FatturaPA and CFDI codes, in the outline of an XML document.
_CREDIT_CODE = KeywordPattern(
    r"(?:\b|invoice)typecode: (?:\S+: \S+\t)*(?:381|261|262|296|308|396)\b|"
    r"tipodocumento: td0[48]|tipodecomprobante: e\b"
)
_MAX_TITLES = 200


def find_titles(text: str, low: int, high: int) -> list[Title]:
    """Return the titles in the range, in order. A term in a sentence or beside an amount is only a reference."""
    titles = [Title(TitleKind.CREDIT, *code.span(), "") for code in _CREDIT_CODE.finditer(text, low, high)]
    for spaced in _LETTER_SPACED.finditer(text, low, high) if _SPACED_LETTERS.search(text, low, high) else ():
        if term := _TERM_WITHOUT_SPACES.fullmatch(spaced[0].replace(" ", "")):
            titles.append(Title(TitleKind[str(term.lastgroup)], *spaced.span(), ""))
    position = low
    for stem in _STEM.finditer(text, low, high):
        if len(titles) >= _MAX_TITLES:
            break
        if stem.start() >= position:
            start, position = find_line_span(text, stem.start())
            titles += _iter_line_titles(text[start:position], start)
    return sorted(titles, key=lambda title: title.start)


def _iter_line_titles(line: str, offset: int) -> Iterator[Title]:
    for term in _TITLE.finditer(line):
        after = _AFTER.match(line, term.end())
        if not (after and _BEFORE.search(line, 0, term.start())):
            continue
        number = after["number"] or ""
        if not number and line.count("\t") > 1 and COLUMN_TITLE.search(line):
            continue
        if not DECIMAL_AMOUNT.search(line, term.end()) or line.count("\t", term.end()) > 3:
            yield Title(TitleKind[str(term.lastgroup)], offset + term.start(), offset + after.end(), number)
