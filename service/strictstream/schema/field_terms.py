"""Multilingual terms in field names and descriptions, lowercase and without accents, that `provenance` matches."""

import re


def _parse_terms(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _parse_table(text: str) -> dict[str, str]:
    """Map each term to the first word of its comma-separated group."""
    return {term: group.split()[0] for group in text.split(",") for term in group.split()[1:]}


# Text that the model composes.
GENERATED_TEXT = _parse_terms("""
    reasoning rationale explanation justification analysis summary synopsis tldr gist overview thought thoughts
    thinking scratchpad sentiment tone emotion emotions mood intent topic topics tags theme themes keywords category
    categories subcategory classification recommendation recommendations suggestion suggestions takeaways highlights
    assessment insights pros cons strengths weaknesses translation paraphrase critique priority urgency severity
    confidence
    zusammenfassung kurzfassung begrundung begruendung erklarung erklaerung erlauterung erlaeuterung einschatzung
    einschaetzung stimmung thema themen schlagworte schlagworter stichworte kategorie prioritat prioritaet empfehlung
    dringlichkeit samenvatting toelichting onderwerpen prioriteit sammanfattning sammendrag podsumowanie streszczenie
    uzasadnienie kategoria priorytet ozet резюме обоснование категория 要約 概要 摘要 总结 요약
    beurteilung fazit
""")
# The same in languages that put the head noun first.
GENERATED_TEXT_HEAD_FIRST = _parse_terms("""
    synthese raisonnement explication analyse sujets categorie priorite urgence recommandation resumen razonamiento
    explicacion justificacion analisis sentimiento temas etiquetas categoria categorias prioridad urgencia
    recomendacion riassunto riepilogo sintesi motivazione spiegazione argomenti priorita urgenza resumo raciocinio
    explicacao justificativa sentimento topicos prioridade
""")
GENERATED_NAME = re.compile(
    r"(?:(?:extraction|model|analyst|reviewer|additional|general|other|internal|processing|parsing) )?notes?|"
    r"notizen|notas|resume(?: (?:du|de|des|court)\b.*)?|one liner|key (?:points|findings|facts)|"
    r"next (?:steps?|actions?)|"
    r"action items|red flags|(?:suggested|recommended|proposed|draft) (?:reply|response|answer|actions?|title)|"
    r"(?:(?:detected|document|source|original|text|message|ticket|review) )?"
    r"(?:language|lang|sprache|langue|idioma|lingua|taal)(?: code)?"
)
# Numbers that the model estimates.
JUDGEMENTS = _parse_terms("""
    confidence probability likelihood certainty relevance sentiment polarity toxicity urgency priority severity
    importance konfidenz prioritat prioritaet dringlichkeit confiance priorite urgence confianza prioridad urgencia
    confidenza priorita urgenza confianca prioridade prioriteit priorytet
""")
TRIAGE_FIELDS = _parse_terms("priority urgency severity sentiment attendees decisions prioritat priorite prioridad")
SCORES = _parse_terms("score rating puntuacion punteggio pontuacao")
SCORE_MODIFIERS = JUDGEMENTS | _parse_terms("risk fit match lead quality spam fraud similarity complexity frustration")
GENERATION_CUE = re.compile(
    r"^(?:an? |the |your |eine? |une? |una? |uma? )?(?:(?:very|short|brief|concise|one|two|single|[0-9]+|sentence|"
    r"line|word|paragraph|high|level|plain|english|kurze?r?|knappe|bref|breve|court|korte|krotkie) )*"
    r"(?:summary|explanation|rationale|reasoning|justification|zusammenfassung|begrundung|resumen|resumo|riassunto|"
    r"resume (?:de|du|des|en|court)|samenvatting|podsumowanie)\b|"
    r"^write an? |^(?:briefly )?(?:summari[sz]e|explain|describe|"
    r"classify|rate (?:the|how|from|on)|assess|suggest|translate|why)\b|"
    r"\b(?:own words|step by step|your (?:assessment|estimate|confidence|opinion|judge?ment|reasoning)|"
    r"(?:one|two|a few|a single|[1-5]) (?:short )?sentences?|how (?:confident|likely|urgent|relevant)|eigenen worten|"
    r"in einem satz|en une phrase|en una (?:frase|oracion)|in una frase|em uma frase|in een zin)\b"
)
# Outside a row, which its description identifies.
COMPOSITION_CUE = re.compile(
    r"^(?:an? |eine? |une? |una? |uma? )?(?:short|brief|concise|catchy|descriptive|one line|kurzer?|breve|courte?|"
    r"korte) (?:\w+ )?(?:title|subject|headline|description|phrase|label|titel|beschreibung|titre|titulo|"
    r"descri[pz]\w+|omschrijving)\b"
)
# The description of a prose field that is a question to answer: "What happened".
QUESTION_CUE = re.compile(r"(?:what|why|how|was|warum|pourquoi|ce qu\w*|que|por que|cosa|perche|wat|waarom) ")
# Field names that are generated in an object that has one of these siblings: a ticket's title, a résumé's totals.
GENERATED_BESIDE = (
    (re.compile(r"(?:\w+ )?(?:title|headline)(?<!job title)|titel|titre|titulo|titolo"), TRIAGE_FIELDS),
    (
        re.compile(r"headline|(?:total )?(?:years (?:of )?experience|experience (?:in )?years)"),
        _parse_terms("jobs positions history experience experiences"),
    ),
)
# A description that only lists the allowed values: "easy, medium or hard".
OPTION_LIST = re.compile(
    r"(?i:one of:? .*|either .* or .*)|[a-z_'\"]+(?:(?:, | ?[/|] ?)[a-z_'\"]+)+,? or [a-z_'\"]+\.?"
)
COPY_CUE = re.compile(
    r"\b(?:verbatim|word for word|as (?:it |they )?(?:is |are )?(?:printed|written|stated|shown|given|listed|appears?)|"
    r"(?:printed|stated|shown|listed) (?:on|in)|copied|copy exactly|exact (?:text|quote|wording)|wortlich|woertlich|"
    r"wie (?:gedruckt|angegeben)|tel(?:le)? qu|textuellement|tal como|literalmente|come riportat\w|letterlijk)\b"
)
COMPUTATION_CUE = re.compile(
    r"\b(?:calculated?|computed?|derived?|inferred|infer|most likely|best guess|"
    r"(?:in|into|to) english|translated?|english (?:name|term|translation)|spell(?:ed)? out|"
    r"convert(?:ed)?|normali[sz]ed?|canonical|standardi[sz]ed|"
    r"berechne\w*|umgerechnet|calcul[ae]\w*|calcola\w*|converti\w*|bereken\w*)\b"
)
# Never generated, whatever the description says.
COPIED = _parse_terms("name names id number no code email address iban reference quote abstract nummer numero nom")
PLACES = _parse_terms("""
    city town place location origin destination port region birthplace headquarters address airport station
    stadt ort ville ciudad citta cidade
""")
# Prose that a model reorders or shortens.
PASSAGES = _parse_terms("""
    steps decisions task tasks requirements responsibilities findings symptoms resolution
    description reason cause issue problem complaint comments remarks instructions purpose details beschreibung grund
    motif motivo descripcion descrizione descricao omschrijving action request outcome conclusion circumstances
    narrative duties achievements followup advice
""")
# Short text that is often printed, and otherwise assembled from the document's words.
CAPTIONS = _parse_terms(
    "title subject headline titel titre titulo titolo location place venue ort lieu lugar luogo product equipment"
)
ROW_TITLES = _parse_terms("title role position company employer")  # Beside one, a row's description is prose.
# Printed in a trade's shorthand, which a model spells out: "TID" as "three times daily".
ABBREVIATED = _parse_terms("frequency dosage route directions law method terms sex gender range interval")
# Often printed, and otherwise deduced from the text.
CLASSES = _parse_terms(
    "type status industry sector cuisine genre difficulty seniority department branche secteur settore color colour "
    "fuel material condition offense offence violation class form mode arrangement kind tier stage"
)
COUNT_NAME = re.compile(r"(?:num|number of|total number of) .*|.* count")
CITATIONS = _parse_terms("citation citations bibliography literaturverzeichnis bibliographie bibliografia")
# Dates that documents often give as only a month or a year.
PERIOD_BOUNDS = _parse_terms("""
    start end from to since until started ended begin graduation graduated publication published founded awarded
    expiry expiration ab beginn ende von bis seit startdatum enddatum debut fin depuis inicio desde hasta inizio fine
    fim
""")
FILLERS = _parse_terms("text list level short brief en english value str string detected overall")
PARTICIPLES = _parse_terms("tried taken attempted performed requested reported required")  # As in `steps_taken`.
PREPOSITIONS = _parse_terms("of for in per du de des del della da do von der van")
SCALE_SIBLINGS = _parse_terms("scale multiplier magnitude unit units einheit unite unidad")

# The format of a text field, by a term of its name.
TEXT_FORMATS = _parse_table("""
    phone phone phones telephone tel mobile fax cell msisdn telefon telefonnummer handy telefono telefone telefoon,
    country country countries nationality citizenship land landercode laendercode pays pais paese nazione kraj,
    language languages language sprachen langues idiomas lingue talen,
    state state province bundesland estado,
    currency currency ccy wahrung waehrung devise moneda valuta moeda waluta,
    unit unit uom einheit unite unidad unidade eenheid,
    url url urls website homepage link links webseite,
    duration duration dauer duree duracion durata duracao,
    time time uhrzeit heure hora,
    period period quarter
""")
FORMAT_FILLERS = _parse_terms("code codes number numbers no numero codigo codice iso alpha e")
FORMAT_CUES = {
    "phone": re.compile(r"\be ?164\b"),
    "state": re.compile(r"\b3166 2\b|\b(?:state|province) (?:code|abbreviation)"),
    "country": re.compile(r"\b3166\b|(?<!with )(?<!including )(?<!without )\bcountry code\b"),
    "language": re.compile(r"\biso 639\b|\bbcp 47\b"),
    "currency": re.compile(r"\b4217\b|\bcurrency code\b"),
    "duration": re.compile(r"\b8601 duration\b"),
    "time": re.compile(r"^(?!.*\b(?:yy|date)).*\bhh mm\b"),
}

# The unit of a numeric field, by a term of its name, or by the term after "in" in its description.
NUMBER_UNITS = _parse_table("""
    cents cents cent pence pennies centimes centavos centimos centesimi centen groszach grosze,
    percent percent percentage pct prozent pourcentage porcentaje percentuale procent,
    fraction fraction, bps bps, thousands thousands tausend milliers teur, billions billions bn milliarden milliards,
    millions millions million mio millionen millones milioni milhoes,
    kilogram kg kgs kilograms kilos kilogramm kilogrammes kilogramos, gram g grams gramm grammes gramos grammi,
    milligram mg milligrams, microgram mcg micrograms, pound lb lbs, ounce oz ounces, tonne tonnes tonnen toneladas,
    kilometer km kilometers kilometres kilometern, meter m meters metres metern metros metri, mile miles,
    centimeter cm centimeters centimetres, millimeter mm millimeters millimetres, foot ft feet, inch inches,
    square_meter sqm m2 qm quadratmeter quadratmetern, square_foot sqft ft2, hectare hectares, acre acres,
    liter l liters litres litern litros litri, milliliter ml milliliters millilitres, gallon gallons, cubic_meter m3,
    celsius celsius, fahrenheit fahrenheit, kilowatt_hour kwh, megawatt_hour mwh, kilowatt kw, watt watts,
    kilometer_per_hour kmh kph, mile_per_hour mph, kilocalorie kcal,
    megabyte mb megabytes, gigabyte gb gigabytes, terabyte tb terabytes,
    millisecond ms millis milliseconds, second seconds secs sec sekunden secondes segundos secondi,
    minute minutes mins minuten minutos minuti, hour hours hrs stunden heures horas ore uren,
    day days tage tagen jours dias giorni dagen, week weeks wochen semaines semanas settimane weken,
    month months monate monaten mois meses mesi maanden, year years yrs jahre jahren annees anos anni jaren
""")
# Multi-word units, replaced before the lookup in NUMBER_UNITS.
UNIT_PHRASES = (
    (re.compile(r"\b(?:sq|square) (?:m|meters?|metres?)\b|\bmetres carres\b|\bmetros cuadrados\b|\bm 2\b"), "sqm"),
    (re.compile(r"\b(?:sq|square) (?:ft|feet|foot)\b|\bft 2\b"), "sqft"),
    (re.compile(r"\bcubic met(?:er|re)s?\b|\bm 3\b"), "m3"),
    (re.compile(r"\bkm (?:per )?h(?:our)?\b"), "kmh"),
    (re.compile(r"\bbasis points\b"), "bps"),
    (re.compile(r"\b(?:the )?(?:smallest currency unit|minor (?:currency )?units?)\b|(?<=amount )minor$"), "cents"),
    (re.compile(r"(?:\bdegrees? |(?<=\btemp )|(?<=\btemperature ))(?:c|celsius)\b"), "celsius"),
    (re.compile(r"(?:\bdegrees? |(?<=\btemp )|(?<=\btemperature ))(?:f|fahrenheit)\b"), "fahrenheit"),
    (re.compile(r"\b(?:usd|eur|euro|gbp|us|integer|whole) (?=cents|millions|thousands)"), ""),
)
UNIT_PREPOSITIONS = _parse_terms("in en em as w")
MONEY = _parse_terms("price cost pay fee rent amount salary revenue sales income budget valuation preis prix precio")
MONEY_SCALES = {"k": "thousands", "m": "millions", "mm": "millions"}

NULL_TERMS = (
    r"n/?a|n\.a\.|none|null|nil|unknown|unspecified|not[ _](?:found|stated|specified|available|applicable|provided|"
    r"mentioned|given)|tbd|unbekannt|k\.a\.|inconnu|desconocido|sconosciuto|desconhecido|onbekend"
)
ABSENCE_TERMS = (
    r"unknown|missing|absent|unavailable|unspecified|none\b|there is no\b|not (?:found|stated|specified|available|"
    r"applicable|provided|mentioned|given|present|known|listed)|unbekannt|nicht (?:angegeben|vorhanden|bekannt)|"
    r"inconnu|desconoc|no (?:consta|aparece)"
)
