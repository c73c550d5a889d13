"""Made-up invoices from many countries, each with its right answer and with subtly wrong ones."""

from typing import NamedTuple

import pytest

from tests.domains.invoices import build_answer, build_lines, find_problem_paths

HEADER = "Norvale Trading\n{title} 2026-117\n14 May 2026\n"


class Sample(NamedTuple):
    body: str
    right: dict
    wrong: tuple = ()
    also_right: tuple = ()
    title: str = "Invoice"


def build_sample(body, rows, sums, *wrong, also_right=(), title="Invoice", **fields):
    """`sums` is the currency, net, tax and total. Each of `wrong` and `also_right` overrides fields of the answer."""
    values = dict(zip(("currency", "net", "tax", "total"), sums.split(), strict=True))
    right = {name: value for name, value in values.items() if value != "-"} | {"line_items": build_lines(*rows)}
    return Sample(body, right | fields, wrong, also_right, title)


def replace_lines(*rows):
    return {"line_items": build_lines(*rows)}


SAMPLES = {
    "spain-withholding": build_sample(
        "Diseño de marca\t1\t1.800,00\t1.800,00\nBase imponible\t1.800,00 €\nIVA 21%\t378,00 €\n"
        "Retención IRPF 15%\t-270,00 €\nTotal factura\t1.908,00 €",
        ["Diseño de marca|1|1800.00|1800.00"],
        "EUR 1800.00 378.00 1908.00",
        {"discount": "270.00"},
        {"tax": "108.00"},
        {"tax": "270.00"},
        {"total": "1800.00"},
        title="Factura",
    ),
    "italy-fund-stamp-withholding": build_sample(
        "Consulenza legale\t8\t125,00\t1.000,00\nCassa previdenza 4%\t40,00\nImponibile\t1.040,00\nIVA 22%\t228,80\n"
        "Totale documento\t1.268,80 €\nRitenuta d'acconto 20%\t200,00\nNetto a pagare\t1.068,80 €",
        ["Consulenza legale|8|125.00|1000.00"],
        "EUR 1040.00 228.80 1268.80",
        {"discount": "200.00", "total": "1068.80"},
        {"charges": None},
        title="Fattura",
        charges="40.00",
    ),
    "mexico-two-withholdings": build_sample(
        "Honorarios\t1\t10,000.00\t10,000.00\nSubtotal\t10,000.00\nIVA 16%\t1,600.00\nISR retenido\t1,000.00\n"
        "IVA retenido\t1,066.67\nTotal MXN\t9,533.33",
        ["Honorarios|1|10000.00|10000.00"],
        "MXN 10000.00 1600.00 9533.33",
        {"tax": "1066.67"},
        {"tax": "2666.67"},
        title="Factura",
    ),
    "canada-two-taxes": build_sample(
        "Snow removal\t4\t85.00\t340.00\nSubtotal\t340.00\nGST 5%\t17.00\nQST 9.975%\t33.92\nTotal CAD\t390.92",
        ["Snow removal|4|85.00|340.00"],
        "CAD 340.00 50.92 390.92",
        {"tax": "33.92"},
        {"tax": "17.00", "charges": "33.92"},
        {"tax": "50.93"},
    ),
    "germany-two-rates": build_sample(
        "Fachbuch\t3\t42,00\t126,00\nToner\t2\t61,50\t123,00\nNettobetrag\t249,00\nzzgl. 7 % MwSt. auf 126,00\t8,82\n"
        "zzgl. 19 % MwSt. auf 123,00\t23,37\nGesamtbetrag\t281,19 €\n2 % Skonto bei Zahlung in 10 Tagen: 5,62 €",
        ["Fachbuch|3|42.00|126.00", "Toner|2|61.50|123.00"],
        "EUR 249.00 32.19 281.19",
        {"tax": "23.37"},
        {"discount": "5.62"},
        title="Rechnung",
    ),
    "us-three-taxes-two-charges": build_sample(
        "Filing cabinet\t2\t$210.00\t$420.00\nSubtotal\t$420.00\nShipping\t$35.00\nHandling fee\t$7.50\n"
        "State tax (6.25%)\t$26.25\nCounty tax (1.75%)\t$7.35\nCity tax (1.25%)\t$5.25\nTotal\t$501.35",
        ["Filing cabinet|2|210.00|420.00"],
        "USD 420.00 38.85 501.35",
        {"charges": "35.00"},
        {"tax": "33.60"},
        charges="42.50",
    ),
    "switzerland-included-tax": build_sample(
        "Winterreifen\t4\t189.00\t756.00\nMontage\t1\t80.00\t80.00\nTotal CHF\t836.00\ninkl. 8.1% MwSt.\t62.64",
        ["Winterreifen|4|189.00|756.00", "Montage|1|80.00|80.00"],
        "CHF - 62.64 836.00",
        {"net": "836.00"},
        {"net": "773.00"},
        also_right=[{"net": "773.36"}],
        title="Rechnung",
    ),
    "australia-included-tax": build_sample(
        "Gutter cleaning\t1\t275.00\t275.00\nTotal AUD\t275.00\nTotal includes GST of\t25.00",
        ["Gutter cleaning|1|275.00|275.00"],
        "AUD - 25.00 275.00",
        {"net": "275.00"},
        also_right=[{"net": "250.00"}],
    ),
    "sweden-rounding": build_sample(
        "Kaffe\t7\t84,90\t594,30\nNetto\t594,30\nMoms 12%\t71,32\nÖresavrundning\t0,38\nAtt betala SEK\t666,00",
        ["Kaffe|7|84.90|594.30"],
        "SEK 594.30 71.32 666.00",
        {"tax": "0.38"},
        title="Faktura",
    ),
    "netherlands-rounding": build_sample(
        "Snijbloemen\t11\t3,47\t38,17\nSubtotaal\t38,17\nBtw 9%\t3,44\nAfronding\t-0,11\nTotaal\t€ 41,50",
        ["Snijbloemen|11|3.47|38.17"],
        "EUR 38.17 3.44 41.50",
        title="Factuur",
    ),
    "france-line-percentage": build_sample(
        "Désignation\tQté\tPU HT\tRemise\tTVA\tTotal HT\nChaise pliante\t12\t24,50\t15 %\t20 %\t249,90\n"
        "Table ronde\t2\t110,00\t\t20 %\t220,00\nTotal HT\t469,90\nTVA 20 %\t93,98\nTotal TTC\t563,88 €",
        ["Chaise pliante|12|24.50|249.90|15", "Table ronde|2|110.00|220.00"],
        "EUR 469.90 93.98 563.88",
        replace_lines("Chaise pliante|12|24.50|249.90|20", "Table ronde|2|110.00|220.00"),
        replace_lines("Chaise pliante|12|24.50|249.90|15", "Table ronde|2|110.00|220.00|20"),
        replace_lines("Chaise pliante|12|24.50|249.90|44.00", "Table ronde|2|110.00|220.00"),
        also_right=[replace_lines("Chaise pliante|12|24.50|249.90|44.10", "Table ronde|2|110.00|220.00")],
        title="Facture",
    ),
    "italy-successive-discounts": build_sample(
        "Tubo rame\t40\t12,00\t30+5%\t319,20\nImponibile\t319,20\nIVA 22%\t70,22\nTotale\t389,42 €",
        ["Tubo rame|40|12.00|319.20|30"],
        "EUR 319.20 70.22 389.42",
        replace_lines("Tubo rame|12|12.00|319.20|30"),
        title="Fattura",
    ),
    "uk-discount-rate-only": build_sample(
        "Oak shelf\t5\t46.00\t230.00\nSubtotal\t230.00\nTrade discount\t12.5%\nNet\t201.25\nVAT 20%\t40.25\n"
        "Total\t£241.50",
        ["Oak shelf|5|46.00|230.00"],
        "GBP 201.25 40.25 241.50",
        {"discount": "12.5"},
        {"discount": "28.00"},
        also_right=[{"discount": "28.75"}],
    ),
    "germany-price-unit-column": build_sample(
        "Artikel\tMenge\tPreis\tPE\tBetrag\nDübel 8 mm\t350\t4,20\t50\t29,40\nKabelbinder\t5\t38,00\t100\t1,90\n"
        "Netto\t31,30\nMwSt 19 %\t5,95\nGesamt\t37,25 €",
        ["Dübel 8 mm|350|4.20|29.40", "Kabelbinder|5|38.00|1.90"],
        "EUR 31.30 5.95 37.25",
        replace_lines("Dübel 8 mm|50|4.20|29.40", "Kabelbinder|5|38.00|1.90"),
        title="Rechnung",
    ),
    "price-base-in-header": build_sample(
        "Item\tQty\tPrice per 500\tAmount\nLetterheads\t2000\t31.00\t124.00\nTotal\t£124.00",
        ["Letterheads|2000|31.00|124.00"],
        "GBP - - 124.00",
        replace_lines("Letterheads|500|31.00|124.00"),
    ),
    "prorated-by-dates": build_sample(
        "Team plan\t6\t$15.00\t$63.87\nMar 10 - Mar 31, 2026\nTotal\t$63.87",
        ["Team plan|6|15.00|63.87"],
        "USD - - 63.87",
        replace_lines("Team plan|1|15.00|63.87"),
    ),
    "prorated-by-share": build_sample(
        "Grundgebühr 17/30 Tage\t1\t39,90\t22,61\nNetto\t22,61\nUSt 20 %\t4,52\nGesamt\t27,13 €",
        ["Grundgebühr|1|39.90|22.61"],
        "EUR 22.61 4.52 27.13",
        replace_lines("Grundgebühr|1|4.52|22.61"),
        title="Rechnung",
    ),
    "prorated-without-period": build_sample(
        "Remaining time on Growth plan\t3\t$49.00\t$101.17\nUnused time on Starter plan\t3\t$19.00\t-$39.23\n"
        "Total\t$61.94",
        ["Remaining time on Growth plan|3|49.00|101.17", "Unused time on Starter plan|3|19.00|-39.23"],
        "USD - - 61.94",
    ),
    "seats-times-months": build_sample(
        "Editor licence\t5\t12 months\t9.00\t540.00\nTotal USD\t540.00",
        ["Editor licence|5|9.00|540.00"],
        "USD - - 540.00",
        replace_lines("Editor licence|12|9.00|540.00"),
    ),
    "india-gross-line": build_sample(
        "Item\tQty\tRate\tDisc\tCGST\tSGST\tAmount\nCotton saree\t4\t1,250.00\t10%\t2.5%\t2.5%\t4,725.00\n"
        "Taxable value\t4,500.00\nCGST 2.5%\t112.50\nSGST 2.5%\t112.50\nTotal\t₹4,725.00",
        ["Cotton saree|4|1250.00|4725.00|10"],
        "INR 4500.00 225.00 4725.00",
        {"tax": "112.50"},
    ),
    "japan-two-rates": build_sample(
        "弁当\t10\t800\t8,000\n食器\t4\t1,500\t6,000\n小計\t14,000\n消費税 8%\t640\n消費税 10%\t600\n合計\t15,240円",
        ["弁当|10|800|8000", "食器|4|1500|6000"],
        "JPY 14000 1240 15240",
        {"tax": "640"},
        title="請求書",
    ),
    "deposit-after-total": build_sample(
        "Catering\t40\t32.50\t1,300.00\nTotal\t$1,300.00\nDeposit received\t-$400.00\nBalance due\t$900.00",
        ["Catering|40|32.50|1300.00"],
        "USD - - 1300.00",
        {"total": "900.00"},
        {"total": "900.00", "line_items": []},
        {"total": "900.00", "discount": "400.00"},
        {"discount": "400.00"},
        {"total": "900.00"} | replace_lines("Catering|40|32.50|1300.00", "Deposit received|||-400.00"),
    ),
    "portugal-prepayment": build_sample(
        "Pintura\t1\t900,00\t900,00\nIVA 23%\t207,00\nTotal\t1.107,00 €\nAdiantamento\t300,00\nTotal a pagar\t807,00 €",
        ["Pintura|1|900.00|900.00"],
        "EUR - 207.00 1107.00",
        {"total": "807.00", "discount": "300.00"},
        {"total": "807.00", "charges": "-300.00"},
        title="Fatura",
    ),
    "prepayment-before-tax": build_sample(
        "Cuisine équipée\t1\t6 000,00\t6 000,00\nSous-total\t6 000,00\nAcompte versé\t-2 000,00\nTotal HT\t4 000,00\n"
        "TVA 10 %\t400,00\nTotal TTC\t4 400,00 €",
        ["Cuisine équipée|1|6000.00|6000.00"],
        "EUR 4000.00 400.00 4400.00",
        {"discount": "2000.00"},
        title="Facture",
    ),
    "previous-balance": build_sample(
        "Broadband\t1\t59.00\t59.00\nTotal this month\t$59.00\nPrevious balance\t$64.20\nAmount due\t$123.20",
        ["Broadband|1|59.00|59.00"],
        "USD - - 59.00",
        {"total": "123.20", "charges": "64.20"},
    ),
    "paid-in-full": build_sample(
        "Domain renewal\t2\t14.00\t28.00\nTotal\t$28.00\nAmount paid\t$28.00\nAmount due\t$0.00",
        ["Domain renewal|2|14.00|28.00"],
        "USD - - 28.00",
        {"total": "0.00", "discount": "28.00"},
        {"total": "-28.00"},
    ),
    "tax-breakdown-table": build_sample(
        "Boeken\t4\t25,00\t100,00\nPennen\t10\t3,00\t30,00\nSubtotaal\t130,00\nBtw %\tGrondslag\tBtw-bedrag\n"
        "9%\t100,00\t9,00\n21%\t30,00\t6,30\nTotaal te betalen\t€ 145,30",
        ["Boeken|4|25.00|100.00", "Pennen|10|3.00|30.00"],
        "EUR 130.00 15.30 145.30",
        {"tax": "9.00"},
        title="Factuur",
    ),
    "totals-in-columns": build_sample(
        "Asesoría\t1\t400,00\t400,00\nBase imponible\tIVA 21%\tIRPF 15%\tTotal\n400,00\t84,00\t60,00\t424,00 €",
        ["Asesoría|1|400.00|400.00"],
        "EUR 400.00 84.00 424.00",
        {"discount": "60.00"},
        title="Factura",
    ),
    "two-included-taxes": build_sample(
        "Kaffee\t2\t12,90\t25,80\nTasse\t1\t14,80\t14,80\nGesamtsumme\t40,60 €\nenthaltene MwSt. 7%\t1,69\n"
        "enthaltene MwSt. 19%\t2,36",
        ["Kaffee|2|12.90|25.80", "Tasse|1|14.80|14.80"],
        "EUR - 4.05 40.60",
        {"tax": "1.69"},
        title="Rechnung",
    ),
    "payment-with-unknown-label": build_sample(
        "Logo design\t1\t$450.00\t$450.00\nTotal\t$450.00\nCheck #1042\t-$200.00\nBalance due\t$250.00",
        ["Logo design|1|450.00|450.00"],
        "USD - - 450.00",
        {"discount": "200.00", "total": "250.00"},
    ),
    "bare-payment-label": build_sample(
        "Logo design\t1\t$450.00\t$450.00\nTotal\t$450.00\nPayment\t-$200.00\nAmount due\t$250.00",
        ["Logo design|1|450.00|450.00"],
        "USD - - 450.00",
        {"discount": "200.00", "total": "250.00"},
    ),
    "container-deposit": build_sample(
        "Water crate\t5\t8.00\t40.00\nBottle deposit\t6.00\nTotal\t$46.00",
        ["Water crate|5|8.00|40.00"],
        "USD - - 46.00",
        charges="6.00",
    ),
    "credit-note-negative-total-only": build_sample(
        "Retour Drucker\t1\t310,00\t310,00\nRabatt\t-10,00\nNetto\t300,00\nMwSt 19 %\t57,00\nGesamt\t-357,00 €",
        ["Retour Drucker|1|310.00|310.00"],
        "EUR 300.00 57.00 -357.00",
        {"discount": None},
        {"document_type": "invoice"},
        title="Gutschrift",
        document_type="credit_note",
        discount="10.00",
    ),
}
# The printed figures of these do not add up, so that a faithful copy must fail.
INCONSISTENT = {
    "withholding": ("spain-withholding", "1.908,00", "1.918,00", {"total": "1918.00"}),
    "rounding": ("netherlands-rounding", "41,50", "41,20", {"total": "41.20"}),
    "price-base": ("price-base-in-header", "per 500", "per 250", {}),
    "share": ("prorated-by-share", "17/30", "19/30", {}),
    "period": ("prorated-by-dates", "Mar 10", "Mar 20", {}),
    "discount-rate": ("uk-discount-rate-only", "12.5%", "10%", {}),
    "line-discount": ("france-line-percentage", "24,50\t15", "24,50\t12", {}),
    "sign": ("credit-note-negative-total-only", "-357,00", "-375,00", {"total": "-375.00"}),
}


async def check_sample(sample, changes):
    text = HEADER.format(title=sample.title) + sample.body
    return await find_problem_paths(text, build_answer(**sample.right | changes))


@pytest.mark.parametrize("name", SAMPLES)
async def test_right_answers_pass(name):
    for changes in ({}, *SAMPLES[name].also_right):
        assert await check_sample(SAMPLES[name], changes) == {}


@pytest.mark.parametrize("name", [name for name, sample in SAMPLES.items() if sample.wrong])
async def test_wrong_answers_fail(name):
    assert [changes for changes in SAMPLES[name].wrong if not await check_sample(SAMPLES[name], changes)] == []


@pytest.mark.parametrize("name", INCONSISTENT)
async def test_inconsistent_invoice_fails(name):
    source, old, new, changes = INCONSISTENT[name]
    assert await check_sample(SAMPLES[source]._replace(body=SAMPLES[source].body.replace(old, new)), changes)


@pytest.mark.parametrize(("row_count", "expected_paths"), [(3, []), (2, ["/line_items"])])
async def test_rows_of_an_outline_are_counted_by_block(row_count, expected_paths):
    rows = [("Bolt", 1, "2.50", "2.50"), ("Nut", 4, "1.25", "5.00"), ("Sample", 1, "0", "0")]
    text = "Invoice:\n  ID: 2026-117\n  Date: 2026-05-14\n  Seller: Norvale Trading\n  Total: EUR 7.50"
    for name, quantity, price, amount in rows:
        text += f"\n  Line:\n    Quantity: {quantity}\n    Amount: {amount}\n    Item:\n      Name: {name}\n"
        text += f"      Tax:\n        Category: Z\n    Price:\n      Value: {price}"
    lines = build_lines(*(f"{name}|{quantity}|{price}|{amount}" for name, quantity, price, amount in rows[:row_count]))
    assert list(await find_problem_paths(text, build_answer(total="7.50", line_items=lines))) == expected_paths
