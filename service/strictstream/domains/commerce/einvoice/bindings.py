"""The paths of the EN 16931 business terms (BT, BG) in each syntax."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Binding:
    type_code: str  # BT-3
    number: str  # BT-1
    issue_date: str  # BT-2
    due_date: tuple[str, ...]  # BT-9. In a tuple, the first path with a value applies.
    currency: str  # BT-5
    seller: tuple[str, ...]  # BT-27
    buyer: tuple[str, ...]  # BT-44
    discount: str  # BT-107
    charges: str  # BT-108
    net: str  # BT-109
    tax: str  # BT-110
    total: str  # BT-112
    amount_due: str  # BT-115
    payee_account: str  # BT-84
    payer_account: str  # BT-91
    line: str  # BG-25. The paths below are relative to it.
    description: tuple[str, ...]  # BT-153, or else BT-154
    quantity: str  # BT-129
    unit_price: str  # BT-146
    base_quantity: str  # BT-149
    amount: str  # BT-131
    adjustment: str  # BG-27 and BG-28. The paths below are relative to it.
    is_charge: str
    adjustment_amount: str  # BT-136 and BT-141


_UBL_NAMES = "Party/PartyLegalEntity/RegistrationName", "Party/PartyName/Name"
UBL = Binding(
    type_code="InvoiceTypeCode|CreditNoteTypeCode",
    number="ID",
    issue_date="IssueDate",
    due_date=("DueDate", "PaymentMeans/PaymentDueDate"),
    currency="DocumentCurrencyCode",
    seller=tuple(f"AccountingSupplierParty/{path}" for path in _UBL_NAMES),
    buyer=tuple(f"AccountingCustomerParty/{path}" for path in _UBL_NAMES),
    discount="LegalMonetaryTotal/AllowanceTotalAmount",
    charges="LegalMonetaryTotal/ChargeTotalAmount",
    net="LegalMonetaryTotal/TaxExclusiveAmount",
    tax="TaxTotal/TaxAmount",
    total="LegalMonetaryTotal/TaxInclusiveAmount",
    amount_due="LegalMonetaryTotal/PayableAmount",
    payee_account="PaymentMeans/PayeeFinancialAccount/ID",
    payer_account="PaymentMeans/PaymentMandate/PayerFinancialAccount/ID",
    line="InvoiceLine|CreditNoteLine",
    description=("Item/Name", "Item/Description"),
    quantity="InvoicedQuantity|CreditedQuantity",
    unit_price="Price/PriceAmount",
    base_quantity="Price/BaseQuantity",
    amount="LineExtensionAmount",
    adjustment="AllowanceCharge",
    is_charge="ChargeIndicator",
    adjustment_amount="Amount",
)

# The name after each `|` is that of ZUGFeRD 1.
_DOCUMENT = "ExchangedDocument|HeaderExchangedDocument"
_TRANSACTION = "SupplyChainTradeTransaction|SpecifiedSupplyChainTradeTransaction"
_AGREEMENT = f"{_TRANSACTION}/ApplicableHeaderTradeAgreement|ApplicableSupplyChainTradeAgreement"
_SETTLEMENT = f"{_TRANSACTION}/ApplicableHeaderTradeSettlement|ApplicableSupplyChainTradeSettlement"
_TOTALS = f"{_SETTLEMENT}/SpecifiedTradeSettlementHeaderMonetarySummation|SpecifiedTradeSettlementMonetarySummation"
_PRICE = "SpecifiedLineTradeAgreement|SpecifiedSupplyChainTradeAgreement/NetPriceProductTradePrice"
_LINE_SETTLEMENT = "SpecifiedLineTradeSettlement|SpecifiedSupplyChainTradeSettlement"
_LINE_TOTALS = "SpecifiedTradeSettlementLineMonetarySummation|SpecifiedTradeSettlementMonetarySummation"
CII = Binding(
    type_code=f"{_DOCUMENT}/TypeCode",
    number=f"{_DOCUMENT}/ID",
    issue_date=f"{_DOCUMENT}/IssueDateTime/DateTimeString",
    due_date=(f"{_SETTLEMENT}/SpecifiedTradePaymentTerms/DueDateDateTime/DateTimeString",),
    currency=f"{_SETTLEMENT}/InvoiceCurrencyCode",
    seller=(f"{_AGREEMENT}/SellerTradeParty/Name",),
    buyer=(f"{_AGREEMENT}/BuyerTradeParty/Name",),
    discount=f"{_TOTALS}/AllowanceTotalAmount",
    charges=f"{_TOTALS}/ChargeTotalAmount",
    net=f"{_TOTALS}/TaxBasisTotalAmount",
    tax=f"{_TOTALS}/TaxTotalAmount",
    total=f"{_TOTALS}/GrandTotalAmount",
    amount_due=f"{_TOTALS}/DuePayableAmount",
    payee_account=f"{_SETTLEMENT}/SpecifiedTradeSettlementPaymentMeans/PayeePartyCreditorFinancialAccount/IBANID",
    payer_account=f"{_SETTLEMENT}/SpecifiedTradeSettlementPaymentMeans/PayerPartyDebtorFinancialAccount/IBANID",
    line=f"{_TRANSACTION}/IncludedSupplyChainTradeLineItem",
    description=("SpecifiedTradeProduct/Name", "SpecifiedTradeProduct/Description"),
    quantity="SpecifiedLineTradeDelivery|SpecifiedSupplyChainTradeDelivery/BilledQuantity",
    unit_price=f"{_PRICE}/ChargeAmount",
    base_quantity=f"{_PRICE}/BasisQuantity",
    amount=f"{_LINE_SETTLEMENT}/{_LINE_TOTALS}/LineTotalAmount",
    adjustment=f"{_LINE_SETTLEMENT}/SpecifiedTradeAllowanceCharge",
    is_charge="ChargeIndicator/Indicator",
    adjustment_amount="ActualAmount",
)

BINDINGS = {"Invoice": UBL, "CreditNote": UBL, "CrossIndustryInvoice": CII, "CrossIndustryDocument": CII}

# UNTDID 1001.
DOCUMENT_TYPES = {
    **dict.fromkeys((82, 326, 331, 380, 386, 387, 388, 389, 393, 394, 395, 575, 623, 780, 875, 876, 877), "invoice"),
    **dict.fromkeys((81, 83, 261, 262, 296, 308, 396, 381, 532), "credit_note"),
}
# Paying one of these as an invoice may pay twice.
OTHER_TYPE_NAMES = {325: "a pro forma invoice", 383: "a debit note", 384: "a corrected invoice"}
