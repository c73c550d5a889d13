"""Spelled-out numbers."""

_ENGLISH = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_ENGLISH_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
# 2 to 12, 14, 15, 20, 30 and 60. The word for 1 is excluded because it is also the article.
_OTHER_LANGUAGES = (
    "zwei drei vier fünf sechs sieben acht neun zehn elf zwölf vierzehn fünfzehn zwanzig dreißig sechzig",
    "deux trois quatre cinq six sept huit neuf dix onze douze quatorze quinze vingt trente soixante",
    "dos tres cuatro cinco seis siete ocho nueve diez once doce catorce quince veinte treinta sesenta",
)
_ALSO_ENGLISH = {"sept", "once", "elf", "dos"}


def _build_number_words() -> dict[int, list[str]]:
    ones = _ENGLISH.split()
    words = {number: [word] for number, word in enumerate(ones)}
    for tens, word in enumerate(_ENGLISH_TENS.split(), 2):
        words |= {tens * 10 + unit: [f"{word}-{ones[unit]}" if unit else word] for unit in range(10)}
    for language in _OTHER_LANGUAGES:
        for number, word in zip((*range(2, 13), 14, 15, 20, 30, 60), language.split(), strict=True):
            if word not in _ALSO_ENGLISH:
                words[number].append(word)
    words[12].append("a dozen")
    return words | {100: ["one hundred", "a hundred"], 1000: ["one thousand", "a thousand"]}


# Number words that are also articles or English words, and so count only before a unit.
WEAK_NUMBERS = {
    word: number
    for number, words in enumerate((
        "a an ein eine einen einem einer un une uno una um uma een", "dos due dois duas twee", "tre três drie",
        "quattro quatro", "cinque vijf", "sei zes", "sept sette sete zeven", "otto oito", "nove negen",
        "dieci dez tien", "once elf undici", "dodici doze twaalf",
    ), 1)
    for word in words.split()
}  # fmt: skip
NUMBER_WORDS = _build_number_words()
WORD_NUMBERS = {word: number for number, words in NUMBER_WORDS.items() for word in words}
