"""Classifies the labelled amounts around a document's totals: taxes, discounts, charges, payments and so on."""

import re
from collections.abc import Iterator
from decimal import Decimal
from enum import Enum
from functools import cache, lru_cache
from typing import NamedTuple

from strictstream.domains.commerce.vocabulary import TAX, TOTAL
from strictstream.task.index import DECIMAL_AMOUNT
from strictstream.text.entities import EntityIndex
from strictstream.text.keywords import KeywordPattern
from strictstream.text.normalization import find_line_span

PERCENTAGE = re.compile(r"(?<![0-9.,])([0-9]{1,2}(?:[.,][0-9]{1,4})?)(?=[ \u00a0]?%|\+[0-9.,+]{1,9} ?%)")
_PERCENT_SIGN = re.compile(r"[ \u00a0]?%")
_RATE_HEADER = re.compile(r"^\D*%|satz|\b(?:rate|taux|tipo|aliquota|taxa|tarief)\b")
_MAX_SUMMARY_ROWS = 6
_MAX_LINES = 400  # The summary is at the end, so the last lines are kept.


class LineKind(Enum):
    """Values complete the phrase "printed as ...". A label has the first kind in `_LABELS` that it matches."""

    EARLY_PAYMENT = "an offer for early payment"
    WITHHOLDING = "withheld tax"
    PREVIOUS_BALANCE = "an earlier balance"
    PAYMENT = "a payment"
    ROUNDING = "rounding"
    DISCOUNT = "a discount"
    CHARGE = "a charge"
    TAX = "a tax"
    TOTAL = "a total"


_PATTERNS = {
    LineKind.EARLY_PAYMENT: (
        r"\b(?:if paid|bei zahlung|en cas de paiement|si paiement|bij betaling)\b|"
        r"(?:skonto|escompte|discount|betalingskorting)[^\t\n]{0,40}\b(?:within|innerhalb|bis|sous|avant|binnen)\b"
    ),
    LineKind.WITHHOLDING: (
        r"\b(?:withh[eo]ld\w*|wht|tds|irpf|irrf|irs|isr|cis|retention|retainage|retenci[oó]n\w*|retenid[oa]|ret\.|"
        r"rete(?:fuente|iva|ica)|retenção|retid[oa]|ritenuta|rit\.|retenue|précompte|inhouding|ingehouden|pph|"
        r"split payment|scissione|stopaj|tevkifat)(?!\w)|einbehalt|quellensteuer|abzugs?steuer|源泉"
    ),
    LineKind.PREVIOUS_BALANCE: (
        r"\b(?:(?:previous|prior|opening|past due|overdue) (?:balance|amount)|balance (?:brought )?forward|arrears|"
        r"saldo (?:anterior|precedente|pendiente anterior)|solde (?:précédent|antérieur)|ancien solde|vorig saldo|"
        r"saldovortrag|alter saldo|vorsaldo)\b"
    ),
    LineKind.PAYMENT: (
        r"\b(?:(?<!be )paid|pre-?pa(?:id|yments?)\w*|deposits?|advance|down ?payment|retainer|payments|"
        r"(?:less:? |partial |part )payment|payment (?:received|made|applied|on|by|-)|(?:amount|cash) received|"
        r"credits? applied|applied (?:balance|credit)|acomptes?|arrhes|(?:déjà|montant) (?:payé|réglé|versé)|"
        r"anticipos?|a cuenta|provisi[oó]n de fondos|pagad[oa]|abonado|cobrado|accont[oi]|caparra|anticipo|pagato|"
        r"versato|aanbetaling|voorschot|(?:vooruit)?betaald|adiantamento|sinal|(?:valor|já|total) pago|förskott|"
        r"zaliczka|zapłacono|záloh[ay])\b|anzahlung|vorauszahlung|abschlags(?:zahlung|rechnung)|akonto|[bg]ezahlt|"
        r"(?<![^\n\t])payment:?\t|erhaltene zahlung|zahlungseingang|前受金|入金額"
    ),
    LineKind.ROUNDING: (
        r"\b(?:round(?:ing|ed)?(?:[- ]?off)?|arrondi\w*|redondeo|arrotondament[oi]|arredondamento|afronding\w*)\b|"
        r"rundung|avrund|afrund|öresutj|pyöristys|zaokr"
    ),
    LineKind.DISCOUNT: (
        r"\b(?:disc|discounts?|rebate|coupon|voucher|promo\w*|remises?|rabais|ristourne|escompte|descuentos?|dto|"
        r"scont[oi]|descontos?|rabat)\b|rabatt|nachlass|skonto|korting|値引"
    ),
    LineKind.CHARGE: (
        r"\b(?:shipping|freight|postage|handling|delivery|carriage|packaging|packing|insurance|fees?|surcharge|"
        r"service charge|porto|port|frais|livraison|emballage|env[ií]o|portes|transporte?|gastos|spese|spedizione|"
        r"trasporto|imballo|bollo|cassa|contributo|rivalsa|frete|seguro|timbre)\b|versand|fracht|verpackung|"
        r"zuschl[aä]g|gebühr|kosten\b|toeslag|送料"
    ),
    LineKind.TAX: (
        rf"{TAX.pattern}|\b(?:[qr]st|utgst|cess|tps|tvq|tvh|i\.v\.a|t\.v\.a|igic|igv|ieps|icms|ipi|iss|pis|cofins|"
        r"recargo|impuestos?|impost[ao]s?|alv|dph|kdv|áfa|ндс|levy|nhil)\b"
    ),
    LineKind.TOTAL: rf"{TOTAL.pattern}|\b(?:balance|solde|saldo|restbetrag|rest[eo]?|restante|net|imponibile|base)\b",
}
_LABELS = {kind: KeywordPattern(pattern) for kind, pattern in _PATTERNS.items()}
_ANY_LABEL = KeywordPattern("|".join(_PATTERNS.values()))
_LETTERS = re.compile(r"[^\W\d]{4}|[^\W\d]{3} [^\W\d]{2}")
# "Total incl. VAT" and "Total after discount" are totals, but "Total VAT" is a tax.
_QUALIFIED_TOTAL = re.compile(
    r"\b(?:in[ck]l\w*|ex[ck]l\w*|ex|inc|with(?:out)?|before|after|ohne|mit|vor|nach|hors|après|avant|con|sin|senza|"
    r"com|sem|na|net of|taxable|base|basis)\b"
)
INCLUDED_TAX = re.compile(
    r"\b(?:in[ck]l\w*|inc|enthalten\w*|enthält|davon|darin|dont|of which|compris\w*|compres[ao]|di cui|waarvan|"
    r"inbegrepen|varav|heraf|herav)\b|内消費税|内税|税込"
)


class SummaryLine(NamedTuple):
    kind: LineKind
    start: int  # Of the label.
    end: int
    amount: Decimal | None  # The last one after the label, with its printed sign.
    rates: tuple[Decimal, ...]


def parse_rates(text: str, start: int, end: int) -> tuple[Decimal, ...]:
    """Return the nonzero percentages in the range, as fractions."""
    rates = (Decimal(number.replace(",", ".")) / 100 for number in PERCENTAGE.findall(text, start, end))
    return tuple(filter(None, rates))


def list_amounts(mentions: EntityIndex, start: int, end: int) -> list[Decimal]:
    """Return the unambiguous numbers in the range that are not percentages."""
    return [
        amount.candidates[0]
        for amount in mentions.find_amounts_between(start, end)
        if len(amount.candidates) == 1 and not (amount.is_fragment or _PERCENT_SIGN.match(mentions.folded, amount.end))
    ]


@cache
def build_label_pattern(*kinds: LineKind) -> KeywordPattern:
    return KeywordPattern("|".join(_PATTERNS[kind] for kind in kinds))


@lru_cache(maxsize=4)
def read_summary_lines(mentions: EntityIndex, labels: KeywordPattern = _ANY_LABEL) -> list[SummaryLine]:
    """Parse the lines that match `labels`."""
    text, position = mentions.folded, 0
    spans = []
    for label in labels.finditer(text):
        if label.start() >= position:
            start, end = find_line_span(text, label.start())
            spans.append((max(start, position), end))
            position = max(end, label.end())
    return [line for span in spans[-_MAX_LINES:] for line in _parse_line(mentions, *span)]


def _parse_line(mentions: EntityIndex, start: int, end: int) -> Iterator[SummaryLine]:
    text = mentions.folded
    if columns := list(_parse_columns(mentions, start, end)):
        yield from columns
        return
    for low, high in _split_blocks(text, start, end):
        if (kind := _classify_label(text[low:high])) is None:
            continue
        amounts = list_amounts(mentions, low, high)
        if not amounts and high == end < len(text):  # The amount may be alone on the next line.
            below = find_line_span(text, end + 1)
            is_labelled = _LETTERS.search(text, *below) or _ANY_LABEL.search(text, *below)
            if not is_labelled and len(found := list_amounts(mentions, *below)) == 1:
                yield SummaryLine(kind, low, below[1], found[0], parse_rates(text, low, high))
                continue
        if kind is LineKind.EARLY_PAYMENT and amounts and amounts[-1] < 0:  # It was taken, not only offered.
            kind = LineKind.DISCOUNT
        yield SummaryLine(kind, low, high, amounts[-1] if amounts else None, parse_rates(text, low, high))


def _parse_columns(mentions: EntityIndex, start: int, end: int) -> Iterator[SummaryLine]:
    """Yield the cells of the unlabelled rows of figures below a line of column headers."""
    text = mentions.folded
    headers = text[start:end].split("\t")
    if len(headers) < 2 or DECIMAL_AMOUNT.search(text, start, end):
        return
    for _ in range(_MAX_SUMMARY_ROWS):
        start, end = find_line_span(text, min(end + 1, len(text)))
        cells = text[start:end].split("\t")
        if len(cells) != len(headers) or _LETTERS.search(text, start, end) or _ANY_LABEL.search(text, start, end):
            return
        for header, cell in zip(headers, cells, strict=True):
            kind = None if _RATE_HEADER.search(header) else _classify_label(header)
            if kind and (amounts := list_amounts(mentions, start, start + len(cell))):
                yield SummaryLine(kind, start, start + len(cell), amounts[-1], parse_rates(header, 0, len(header)))
            start += len(cell) + 1


def _split_blocks(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Split a line before each labelled cell that follows a number, because summaries are printed side by side."""
    low = position = start
    while position := text.find("\t", position, end) + 1:
        cell_end = text.find("\t", position, end)
        if _ANY_LABEL.search(text, position, end if cell_end < 0 else cell_end) and any(
            map(str.isdigit, text[low:position])
        ):
            yield low, position - 1
            low = position
    yield low, end


def _classify_label(label: str) -> LineKind | None:
    kind = next((kind for kind, pattern in _LABELS.items() if pattern.search(label)), None)
    if kind and (qualifier := _QUALIFIED_TOTAL.search(label)):
        own = _LABELS[kind].search(label)
        is_qualified = own and qualifier.start() < own.start() and _LABELS[LineKind.TOTAL].search(label, 0, own.start())
        # "Total includes VAT of 20.00" states the tax.
        if is_qualified and qualifier[0] != "includes":
            return LineKind.TOTAL
    return kind
