"""One made-up invoice as UBL, CII, ZUGFeRD 1 and a visible page."""

from io import BytesIO

import pypdfium2

from tests.support.samples import build_pdf

EXPECTED = {
    "document_type": "invoice",
    "invoice_number": "HL-2041",
    "issue_date": "2026-03-17",
    "due_date": "2026-04-16",
    "currency": "EUR",
    "seller": "Harbour Lamps Ltd",
    "buyer": "Möwe Hotel GmbH",
    "line_items": [
        {"description": "Brass lamp", "quantity": "2", "unit_price": "100.00", "discount": "20.00", "amount": "180.00"},
        {"description": "Cable & plug", "quantity": "6", "unit_price": "40.00", "discount": None, "amount": "20.00"},
    ],
    "discount": "15.00",
    "charges": "5.00",
    "net": "190.00",
    "tax": "38.00",
    "total": "228.00",
}

PAGE = """Harbour Lamps Ltd
4 Quay Street, Cork
Invoice
Invoice number: HL-2041
Invoice date: 17 March 2026
Delivery date: 12 March 2026
Due date: 16 April 2026
Bill to: Möwe Hotel GmbH
Item\tQuantity\tPrice\tDiscount\tAmount
Brass lamp\t2\t100.00\t20.00\t180.00
Cable & plug\t6\t40.00\t\t20.00
Discount\t\t\t\t15.00
Shipping\t\t\t\t5.00
Net\t\t\t\t190.00
VAT 20%\t\t\t\t38.00
Total EUR\t\t\t\t228.00
Paid\t\t\t\t50.00
Amount due\t\t\t\t178.00"""

UBL = """<?xml version="1.0" encoding="UTF-8"?>
<Invoice xmlns="urn:oasis:names:specification:ubl:schema:xsd:Invoice-2"
 xmlns:a="urn:oasis:names:specification:ubl:schema:xsd:CommonAggregateComponents-2"
 xmlns:b="urn:oasis:names:specification:ubl:schema:xsd:CommonBasicComponents-2">
<b:CustomizationID>urn:cen.eu:en16931:2017</b:CustomizationID>
<b:ID>HL-2041</b:ID><b:IssueDate>2026-03-17</b:IssueDate><b:DueDate>2026-04-16</b:DueDate>
<b:InvoiceTypeCode>380</b:InvoiceTypeCode><b:DocumentCurrencyCode>EUR</b:DocumentCurrencyCode>
<a:OrderReference><b:ID>PO-77</b:ID></a:OrderReference>
<a:AccountingSupplierParty><a:Party><a:PartyName><b:Name>Harbour</b:Name></a:PartyName>
 <a:PartyLegalEntity><b:RegistrationName>Harbour Lamps Ltd</b:RegistrationName></a:PartyLegalEntity>
</a:Party></a:AccountingSupplierParty>
<a:AccountingCustomerParty><a:Party><a:PartyName><b:Name>Möwe Hotel GmbH</b:Name></a:PartyName></a:Party>
</a:AccountingCustomerParty>
<a:PaymentMeans><a:PayeeFinancialAccount><b:ID>IE29AIBK93115212345678</b:ID></a:PayeeFinancialAccount></a:PaymentMeans>
<a:TaxTotal><b:TaxAmount currencyID="GBP">32.30</b:TaxAmount></a:TaxTotal>
<a:TaxTotal><b:TaxAmount currencyID="EUR">38.00</b:TaxAmount></a:TaxTotal>
<a:LegalMonetaryTotal><b:LineExtensionAmount currencyID="EUR">200.00</b:LineExtensionAmount>
 <b:TaxExclusiveAmount currencyID="EUR">190.00</b:TaxExclusiveAmount>
 <b:TaxInclusiveAmount currencyID="EUR">228.00</b:TaxInclusiveAmount>
 <b:AllowanceTotalAmount currencyID="EUR">15.00</b:AllowanceTotalAmount>
 <b:ChargeTotalAmount currencyID="EUR">5.00</b:ChargeTotalAmount>
 <b:PrepaidAmount currencyID="EUR">50.00</b:PrepaidAmount><b:PayableAmount currencyID="EUR">178.00</b:PayableAmount>
</a:LegalMonetaryTotal>
<a:InvoiceLine><b:ID>1</b:ID><b:InvoicedQuantity unitCode="C62">2.000</b:InvoicedQuantity>
 <b:LineExtensionAmount currencyID="EUR">180.00</b:LineExtensionAmount>
 <a:AllowanceCharge><b:ChargeIndicator>false</b:ChargeIndicator><b:Amount currencyID="EUR">20.00</b:Amount>
 </a:AllowanceCharge>
 <a:Item><b:Description>Polished</b:Description><b:Name>Brass lamp</b:Name></a:Item>
 <a:Price><b:PriceAmount currencyID="EUR">100.00</b:PriceAmount></a:Price></a:InvoiceLine>
<a:InvoiceLine><b:ID>2</b:ID><b:InvoicedQuantity unitCode="C62">6</b:InvoicedQuantity>
 <b:LineExtensionAmount currencyID="EUR">20.00</b:LineExtensionAmount>
 <a:Item><b:Name>Cable &amp; plug</b:Name></a:Item>
 <a:Price><b:PriceAmount currencyID="EUR">40.00</b:PriceAmount><b:BaseQuantity>12</b:BaseQuantity></a:Price>
</a:InvoiceLine>
</Invoice>"""

_CII_LINE = """<IncludedSupplyChainTradeLineItem><SpecifiedTradeProduct><Name>{}</Name></SpecifiedTradeProduct>
<SpecifiedLineTradeAgreement><GrossPriceProductTradePrice><ChargeAmount>999</ChargeAmount></GrossPriceProductTradePrice>
<NetPriceProductTradePrice><ChargeAmount>{}</ChargeAmount><BasisQuantity>{}</BasisQuantity></NetPriceProductTradePrice>
</SpecifiedLineTradeAgreement>
<SpecifiedLineTradeDelivery><BilledQuantity unitCode="C62">{}</BilledQuantity></SpecifiedLineTradeDelivery>
<SpecifiedLineTradeSettlement><SpecifiedTradeAllowanceCharge>
<ChargeIndicator><udt:Indicator>false</udt:Indicator></ChargeIndicator><ActualAmount>{}</ActualAmount>
</SpecifiedTradeAllowanceCharge><SpecifiedTradeSettlementLineMonetarySummation><LineTotalAmount>{}</LineTotalAmount>
</SpecifiedTradeSettlementLineMonetarySummation></SpecifiedLineTradeSettlement></IncludedSupplyChainTradeLineItem>"""
CII_LINES = _CII_LINE.format("Brass lamp", "100.0000", 1, "2.0000", "20.00", "180.00") + _CII_LINE.format(
    "Cable &amp; plug", "40.0000", 12, "6.0000", "0.00", "20.00"
)
CII = f"""<?xml version="1.0" encoding="UTF-8"?>
<rsm:CrossIndustryInvoice xmlns:rsm="urn:un:unece:uncefact:data:standard:CrossIndustryInvoice:100"
 xmlns="urn:un:unece:uncefact:data:standard:ReusableAggregateBusinessInformationEntity:100"
 xmlns:udt="urn:un:unece:uncefact:data:standard:UnqualifiedDataType:100">
<rsm:ExchangedDocument><ID>HL-2041</ID><TypeCode>380</TypeCode>
<IssueDateTime><udt:DateTimeString format="102">20260317</udt:DateTimeString></IssueDateTime></rsm:ExchangedDocument>
<rsm:SupplyChainTradeTransaction>{CII_LINES}
<ApplicableHeaderTradeAgreement><SellerTradeParty><Name>Harbour Lamps Ltd</Name></SellerTradeParty>
<BuyerTradeParty><Name>Möwe
 Hotel GmbH</Name></BuyerTradeParty></ApplicableHeaderTradeAgreement>
<ApplicableHeaderTradeSettlement><InvoiceCurrencyCode>EUR</InvoiceCurrencyCode>
<SpecifiedTradeSettlementPaymentMeans>
<PayerPartyDebtorFinancialAccount><IBANID>DE89370400440532013000</IBANID></PayerPartyDebtorFinancialAccount>
<PayeePartyCreditorFinancialAccount><IBANID>IE29AIBK93115212345678</IBANID></PayeePartyCreditorFinancialAccount>
</SpecifiedTradeSettlementPaymentMeans>
<SpecifiedTradePaymentTerms><DueDateDateTime><udt:DateTimeString format="102">20260416</udt:DateTimeString>
</DueDateDateTime></SpecifiedTradePaymentTerms>
<SpecifiedTradeSettlementHeaderMonetarySummation><LineTotalAmount>200.00</LineTotalAmount>
<ChargeTotalAmount>5.00</ChargeTotalAmount><AllowanceTotalAmount>15.00</AllowanceTotalAmount>
<TaxBasisTotalAmount>190.00</TaxBasisTotalAmount><TaxTotalAmount currencyID="EUR">38.00</TaxTotalAmount>
<GrandTotalAmount>228.00</GrandTotalAmount><TotalPrepaidAmount>50.00</TotalPrepaidAmount>
<DuePayableAmount>178.00</DuePayableAmount></SpecifiedTradeSettlementHeaderMonetarySummation>
</ApplicableHeaderTradeSettlement></rsm:SupplyChainTradeTransaction></rsm:CrossIndustryInvoice>"""


def replace_all(text, replacements):
    for old, new in replacements.items():
        assert old in text, old
        text = text.replace(old, new)
    return text


ZUGFERD_1 = replace_all(
    CII,
    {
        "rsm:CrossIndustryInvoice": "rsm:CrossIndustryDocument",
        "urn:un:unece:uncefact:data:standard:CrossIndustryInvoice:100": "urn:ferd:CrossIndustryDocument:invoice:1p0",
        "rsm:Exchanged": "rsm:HeaderExchanged",
        "rsm:SupplyChain": "rsm:SpecifiedSupplyChain",
        "HeaderTrade": "SupplyChainTrade",
        "SpecifiedLineTrade": "SpecifiedSupplyChainTrade",
        "HeaderMonetary": "Monetary",
        "LineMonetary": "Monetary",
    },
)


def build_hybrid_pdf(xml=CII, *pages, name="factur-x.xml"):
    """Return a PDF of `pages`, by default `PAGE`, that embeds `xml`."""
    with pypdfium2.PdfDocument(build_pdf(*pages or [PAGE])) as document:
        document.new_attachment(name).set_data(xml.encode() if isinstance(xml, str) else xml)
        document.save(output := BytesIO())
    return output.getvalue()
