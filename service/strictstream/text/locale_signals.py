"""Signals of a text's locale: language, currencies, addresses and phone numbers.

A single signal may describe the customer, so inferring a date order takes two that agree and none that conflicts.
"""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice


def _parse_words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Business terms in languages with day-first dates and a decimal comma.
_EUROPEAN = _parse_words(
    "rechnung rechnungsnummer rechnungsdatum betrag gesamtbetrag summe mwst ust und für zahlbar bitte menge datum "
    "gutschrift gesamt umsatzsteuer mehrwertsteuer rechnungsbetrag kundennummer einzelpreis leistung fällig vom "
    "fattura importo totale imponibile scadenza della quantità prezzo descrizione "
    "factuur factuurnummer factuurdatum bedrag totaal btw aantal vervaldatum het creditnota omschrijving "
    "fatura pagamento vencimento quantidade não emissão descrição preço "
    "faktura beløb beløp moms mva lasku yhteensä alv razem kwota sprzedawca celkem částka dph "
    "tutar toplam kdv tarih счет счёт сумма итого ндс дата"
)
# Canada writes French with several date orders. Swedish shares terms with its neighbours but puts the year first.
_FRENCH = _parse_words("facture montant tva ttc échéance règlement quantité désignation votre pour")
_SWEDISH = _parse_words("förfallodatum fakturadatum betala belopp summa bankgiro och")
_CONTINENTAL = _EUROPEAN | _FRENCH
# Terms in languages with day-first dates and a decimal mark that varies by country.
_DAY_FIRST_LANGUAGE = _parse_words(
    "factura fecha importe cantidad pago vencimiento gracias jumlah tarikh tanggal terima kasih tunai pajak bayar"
)
# Function words of European languages with day-first dates and a decimal comma, for text without business terms.
_FUNCTION_WORDS = tuple(
    map(
        _parse_words,
        (
            "der die das den ist nicht mit für und von zum bei wir",
            "het een van voor niet zijn aan naar met wordt",
            "il di della che per con sono alla entro dal è",
            "não uma com são pelo pela dos às em",
        ),
    )
)
_MIN_FUNCTION_WORDS = 4
# Words that no other language prints on business documents.
_ENGLISH = _parse_words("the and with weight gross tare quantity amount number shipment shipped reading")
_CONTINENTAL_LETTERS = frozenset("äöüßåøæąćęłńśżčěřůžőűğş")  # Only of languages with a decimal comma.
_DOT_CURRENCIES = _parse_words("gbp myr inr sgd aud nzd hkd thb aed ils ngn pkr mxn")
_COMMA_CURRENCIES = _parse_words("brl pln czk dkk nok")
_OTHER_DAY_FIRST_CURRENCIES = _parse_words("eur chf rm rp idr vnd")
_SALES_TAXES = _parse_words("vat gst gstin sst abn ppn")  # None is levied in the United States.
_STREETS = _parse_words("jalan jln lorong taman rue strasse straße calle avenida rua straat")
_NON_US_DOLLAR = _parse_words("aud nzd sgd hkd mxn abn australia zealand singapore malaysia")
_MIXED_ORDER = _parse_words(
    "cad canada québec quebec qc montréal tps tvq hst philippines php zar kenya"
)  # These countries use several orders.
_YEAR_FIRST = _parse_words("jpy cny rmb krw twd huf sek förfallodatum számla")
_INTEGER_CURRENCIES = _parse_words("idr vnd clp isk pyg rupiah")
_THOUSANDTHS_CURRENCIES = _parse_words(
    "kwd bhd omr jod tnd lyd iqd kd bd dt dinar dinars rial kuwait bahrain oman jordan"
)
_STATES = (
    "A[KLRZ]|C[AOT]|D[CE]|FL|GA|HI|I[ADLN]|K[SY]|LA|M[ADEINOST]|N[CDEHJMVY]|O[HKR]|PA|RI|S[CD]|T[NX]|UT|V[AT]|W[AIVY]|"
    "California|Texas|Florida|New York|Illinois|Washington|Nevada|Delaware|Massachusetts|Ohio|Oregon|Colorado"
)

_SAMPLE_LENGTH = 30_000
_WORD = re.compile(r"[^\W\d_]+")
_COUNTRY = re.compile(
    r"[\n\t,0-9] ?(?:united kingdom|uk|england|scotland|wales|ireland|germany|deutschland|france|spain|españa|"
    r"ital(?:y|ia)|(?:the )?netherlands|nederland|belgium|austria|österreich|switzerland|schweiz|portugal|poland|"
    r"denmark|norway|finland|greece|bra[sz]il|argentina|india|pakistan|malaysia|singapore|indonesia|thailand|vietnam|"
    r"australia|new zealand|israel|nigeria)(?: [0-9]{4,6})?\.? ?(?:[\n\t]|\Z)"
)
_ZIP_CODE = re.compile(r" [0-9]{5}(?![0-9]| [A-ZÄÖÜ][a-zäöü]+\n)")  # If a city follows, it is a European postcode.
_STATE_BEFORE = re.compile(rf"[A-Za-z](?:, ?| (?!DE|ID|IN|OR))(?:{_STATES}),?\Z")
_UK_POSTCODE = re.compile(r"\b[A-Z]{1,2}[0-9][0-9A-Z]? [0-9][ABD-HJLNP-UW-Z]{2}\b")
_DIALLING_CODE = re.compile(r"\+ ?(1|8[1268]|36|46|63|27|[2-9])[0-9 ().-]{8}")
_DOMAIN = re.compile(r"\.(?:com?\.(?:uk|my|au|nz|sg|in|id|br|mx|ar)|de|fr|nl|es|ie|pl|dk|ch)\b(?<=[a-z])")
_RINGGIT_OR_RUPEE = re.compile(r"r(?<![a-z]r)(?:m|s\.?) ?[0-9][0-9,]*\.[0-9]{2}|\(rm\)")
_RUPIAH = re.compile(r"r(?<![a-z]r)p\.? ?[0-9]")
_COMPANY_FORM = re.compile(r"sdn\.? ?bhd|p(?:ty|te|vt)\.? ltd|gmbh")
_DAY_FIRST_SCRIPT = re.compile(r"[\u0370-\u05ff\u0e01-\u0e4e]")  # Greek to Hebrew, and Thai.
_EAST_ASIAN = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff\uac00-\ud7af]")


def _sample_text(text: str) -> str:
    """Keep the start and end of a long text, where letterheads, addresses and signatures are."""
    return text if len(text) <= 2 * _SAMPLE_LENGTH else f"{text[:_SAMPLE_LENGTH]}\n{text[-_SAMPLE_LENGTH:]}"


class LocaleSignals:
    def __init__(self, folded: str, original: str) -> None:
        self._text = _sample_text(folded)
        self._original = _sample_text(original)

    @cached_property
    def order(self) -> str | None:
        """The date order, or None if the signals are inconclusive."""
        if self._has_day_first_language:
            return "dmy"
        if self._words & _MIXED_ORDER:
            return None
        day_first = len(list(islice(filter(None, self._iter_day_first_signals()), 2)))
        if self.allows_year_first:
            return None if day_first or self.suggests_united_states else "ymd"
        if day_first:
            return "dmy" if day_first == 2 and not self.suggests_united_states else None
        signal_count = self._us_addresses + self._dollars + ("1" in self._dialling_codes)
        return "mdy" if self._us_addresses and signal_count >= 2 else None

    @cached_property
    def has_mixed_order(self) -> bool:
        """Whether the author may be in a country that writes both orders, or the month first."""
        return bool(self._words & _MIXED_ORDER) or self.in_united_states

    @cached_property
    def has_day_first_signal(self) -> bool:
        return any(self._iter_day_first_signals())

    @cached_property
    def _has_day_first_language(self) -> bool:
        """Whether the author's language alone settles the order. A currency or an address may be the customer's."""
        words = self._words
        if (len(words & _EUROPEAN) >= 2 and not words & _SWEDISH) or self._has_european_prose:
            return True
        if len(words & _FRENCH) >= 2 and not words & _MIXED_ORDER:
            return True
        return not self._text.isascii() and 2 * sum(map(bool, map(_DAY_FIRST_SCRIPT.match, words))) > len(words)

    @cached_property
    def suggests_united_states(self) -> bool:
        """Whether the author may be in the United States."""
        return self._dollars or self.in_united_states or "1" in self._dialling_codes

    @cached_property
    def in_united_states(self) -> bool:
        return self._us_addresses > 0 or "united states" in self._text or "usa" in self._words

    @cached_property
    def allows_year_first(self) -> bool:
        """Whether `18/04/11` may be in 2018."""
        script = not self._text.isascii() and _EAST_ASIAN.search(self._text)
        return bool(script or self._words & _YEAR_FIRST) and not self._has_day_first_language

    @cached_property
    def decimal_mark(self) -> str | None:
        if self.thousandths_currency:
            return None
        comma = (self._continental and "chf" not in self._words) or "r$" in self._text
        comma = comma or bool(self._words & _COMMA_CURRENCIES) or self._has_continental_letters
        dot = self._pounds_or_rupees or self._us_addresses or self._words & (_DOT_CURRENCIES | {"jpy", "cny", "krw"})
        dot = dot or any(sign in self._text for sign in "¥₩円원")
        return None if comma == bool(dot) else "," if comma else "."

    @cached_property
    def english_dollars(self) -> bool:
        """Dollars take a decimal point, except in texts from Latin America and the Continent."""
        return ("$" in self._text or "usd" in self._words) and not (self._continental or self._other_language)

    @cached_property
    def english_without_euros(self) -> bool:
        """Authors in the euro area often keep their decimal comma when they write English."""
        is_foreign = self._continental or self._other_language or self.thousandths_currency
        return bool(self._words & _ENGLISH) and not (is_foreign or "€" in self._text or "eur" in self._words)

    @cached_property
    def integer_currency(self) -> bool:
        return bool("₫" in self._text or self._words & _INTEGER_CURRENCIES or _RUPIAH.search(self._text))

    @cached_property
    def thousandths_currency(self) -> bool:
        return bool(self._words & _THOUSANDTHS_CURRENCIES) and "sdn" not in self._words  # "Sdn Bhd" is a company.

    def _iter_day_first_signals(self) -> Iterator[object]:
        """Yield each independent signal, cheapest first. The language identifies the author, so it counts twice."""
        yield from [self._continental or self._other_language] * 2
        yield self._words & _SALES_TAXES
        currencies = self._words & (_DOT_CURRENCIES | _COMMA_CURRENCIES | _OTHER_DAY_FIRST_CURRENCIES)
        yield currencies or "€" in self._text or self._pounds_or_rupees
        yield self._words & _STREETS or _COUNTRY.search(self._text) or _UK_POSTCODE.search(self._original)
        yield _COMPANY_FORM.search(self._text)
        yield any(len(code) == 1 and code != "1" for code in self._dialling_codes)
        yield _DOMAIN.search(self._text)

    @cached_property
    def _words(self) -> frozenset[str]:
        return frozenset(_WORD.findall(self._text))

    @cached_property
    def _continental(self) -> bool:
        return len(self._words & _CONTINENTAL) >= 2 or self._has_european_prose

    @cached_property
    def _has_european_prose(self) -> bool:
        words = self._words
        return not words & _ENGLISH and any(len(words & each) >= _MIN_FUNCTION_WORDS for each in _FUNCTION_WORDS)

    @cached_property
    def _has_continental_letters(self) -> bool:
        words = self._words
        if self._text.isascii() or words & _ENGLISH or "chf" in words:
            return False
        return sum(not _CONTINENTAL_LETTERS.isdisjoint(word) for word in words) >= 2

    @cached_property
    def _other_language(self) -> bool:
        return len(self._words & _DAY_FIRST_LANGUAGE) >= 2

    @cached_property
    def _dollars(self) -> bool:
        sign = "$" in self._text and "r$" not in self._text and not self._words & _NON_US_DOLLAR
        return sign or "usd" in self._words

    @cached_property
    def _pounds_or_rupees(self) -> bool:
        return "£" in self._text or "₹" in self._text or _RINGGIT_OR_RUPEE.search(self._text) is not None

    @cached_property
    def _us_addresses(self) -> int:
        text = self._original
        codes = _ZIP_CODE.finditer(text)
        return len({code[0] for code in codes if _STATE_BEFORE.search(text, max(0, code.start() - 18), code.start())})

    @cached_property
    def _dialling_codes(self) -> set[str]:
        return set(_DIALLING_CODE.findall(self._text))
