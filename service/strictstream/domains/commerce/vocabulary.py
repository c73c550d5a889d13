"""Multilingual commerce terms: patterns for folded text, and keywords in field names."""

import re
from dataclasses import replace
from functools import lru_cache, partial

from strictstream.task.domain import FieldRole, has_word, infer_generic_role, split_name
from strictstream.text.keywords import KeywordPattern

_TOTAL = (
    r"\b(?:sub-? ?|grand ?)?tota(?:l|le|les|ux|al)\b|summe\b|\b(?:gesamt|end|rechnungs|zahl|brutto|netto)betrag|"
    r"\bgesamt\b|\b(?:amount|balance|payment) (?:due|payable)|\b(?:to|[aà]|zu|te) (?:pay|payer|pagar|zahlen|betalen)\b|"
    r"\b(?:due payable|invoice amount|subtotaal|totalt|jumlah|razem|celkem|yhteensä|toplam|итого)\b|合計|合计|小計|합계"
)
_TAX = r"\b(?:tax|taxes|vat|[gshp]st|[csi]gst|mwst|ust|tva|iva|btw|moms|mva|ppn|pajak|pb ?1)\b|steuer|消費税"
_DEDUCTION = (
    r"\b(?:disc|discount|diskon|less|rebate|coupon|voucher|promo|savings?|refund|deposit|prepaid|"
    r"remise|escompte|acompte|descuento|sconto|desconto|korting)\b|rabatt|nachlass|abschl[aä]g|skonto|anzahlung"
)
_CARRIED = r"\b(?:carried|brought|[cb]/f|[cb]/fwd|page (?:sub)?total|report|[aà] reporter|suma y sigue)\b|übertrag"
_CHARGE = (
    r"\b(?:round(?:ing|ed)?|adj|tip|gratuity|service charge|svc|shipping|freight|postage|handling|porto|port)\b|"
    r"versand|fracht|zuschl[aä]g"
)
_PAYMENT = (
    r"\b(?:cash|change|paid|payment|tender(?:ed)?|card|visa|mastercard|amex|debit|credit|balance|due|net|gross|netto|"
    r"brutto|tunai|kembali(?:an)?|bayar)\b|rückgeld"
)

TOTAL = KeywordPattern(_TOTAL)
TAX = KeywordPattern(_TAX)
DEDUCTION = KeywordPattern(_DEDUCTION)
CARRIED = KeywordPattern(_CARRIED)
SUBTOTAL = re.compile(r"\bsub-? ?tota|zwischensumme|\bsous-total")
ADJUSTMENT = KeywordPattern("|".join((_TAX, _DEDUCTION, _CHARGE)))
SUMMARY = KeywordPattern("|".join((_TOTAL, _TAX, _DEDUCTION, _CARRIED, _CHARGE, _PAYMENT)))
COLUMN_TITLE = re.compile(
    r"\b(?:description|item|product|article|qty|quantity|price|rate|amount|beschreibung|bezeichnung|artikel|menge|"
    r"anzahl|\w*preis|désignation|quantité|qté|prix|montant|descripción|cantidad|precio|omschrijving|aantal|prijs)\b"
)


@lru_cache(maxsize=4096)
def infer_commerce_role(name: str) -> FieldRole:
    words = split_name(name)
    has = partial(has_word, words)
    rate = has("rate percent percentage pct steuersatz taux") and not has("hourly daily unit")
    tax = has("tax taxes vat gst mwst ust steuer tva iva btw") and not has("total net gross incl including excl")
    tax = tax or words in (["tax", "total"], ["total", "tax"], ["vat", "total"], ["total", "vat"])
    deduction = has("discount rebate deduction rabatt remise paid prepaid deposit withholding withheld refund change")
    priced = has("total subtotal amount price net gross sum balance cost fee betrag preis summe montant prix importe")
    summed = has("amount total subtotal sum betrag summe montant importe")
    return replace(
        infer_generic_role(name),
        quantity=has("quantity qty count units menge anzahl quantité quantite cantidad aantal"),
        money=(priced or tax or deduction) and not rate,
        line_total=summed and not (tax or deduction or has("unit")),
        tax=tax,
        extra=tax or deduction or has("shipping freight delivery tip surcharge rounding"),
        deduction=deduction,
        charge=has("charges shipping freight fees surcharge surcharges") and not (tax or has("total")),
        net=has("net netto") and not rate,
        due=has("due deadline payment pay payable fällig faellig fälligkeit faelligkeit échéance echeance vencimiento"),
    )
