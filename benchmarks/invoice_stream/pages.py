"""Lays out an invoice as pages of lines of cells, on a grid of PAGE_WIDTH character columns."""

import textwrap
from dataclasses import dataclass
from itertools import batched, chain, zip_longest

from benchmarks.invoice_stream.invoices import Invoice, Row
from benchmarks.invoice_stream.layouts import Layout

PAGE_WIDTH = 104
_RIGHT_COLUMN = 58
_VALUE_OFFSET = 24
_LEFT_ALIGNED_WIDTHS = {"position": 7, "code": 12, "unit": 9}
_RIGHT_ALIGNED_WIDTHS = {"quantity": 10, "unit_price": 16, "line_discount": 10, "tax": 14, "amount": 17}


@dataclass(frozen=True)
class Cell:
    text: str
    column: int = 0
    alignment: str = "left"  # Which part of `text` is at `column`: left, center or right.
    is_bold: bool = False


class TableLine(list[Cell]):
    """A line of the item table, with a cell for each column, even an empty one."""


Line = list[Cell]
RULE: Line = [Cell("-" * PAGE_WIDTH)]


def _join_columns(left: list[Line], right: list[Line]) -> list[Line]:
    return [first + second for first, second in zip_longest(left, right, fillvalue=[])]


def _stack_texts(texts: list[str], column: int = 0, alignment: str = "left") -> list[Line]:
    return [[Cell(text, column, alignment)] for text in texts]


def _place_labels_above(pairs: list[tuple[str, str]]) -> list[Line]:
    step = PAGE_WIDTH // max(len(pairs), 4)
    return [[Cell(pair[part], index * step, is_bold=not part) for index, pair in enumerate(pairs)] for part in (0, 1)]


def _list_header_fields(invoice: Invoice, layout: Layout) -> list[tuple[str, str]]:
    values = {
        "invoice_number": None if layout.has_number_in_title else invoice.number,
        "issue_date": layout.format_date(invoice.issue_date),
        "due_date": invoice.due_date and layout.format_date(invoice.due_date),
        "delivery_date": layout.format_date(invoice.delivery_date),
        "customer_number": invoice.buyer.number,
        "order_number": invoice.order_number,
    }
    labels = layout.labels | {"invoice_number": layout.labels[f"{invoice.document_type}_number"]}
    return [(labels[name], values[name]) for name in layout.header_fields if values[name]]


def _build_header(invoice: Invoice, layout: Layout) -> list[Line]:
    seller, suffix, fields = invoice.sender.party, layout.label_suffix, _list_header_fields(invoice, layout)
    seller_texts = [seller.name, *seller.address]
    buyer_texts = [*[layout.labels["buyer"] + suffix] * layout.has_buyer_label, invoice.buyer.name]
    buyer_texts += invoice.buyer.address
    title_text = layout.labels[invoice.document_type] + f" {invoice.number}" * layout.has_number_in_title
    title, buyer = [[Cell(title_text, is_bold=True)]], _stack_texts(buyer_texts)
    anchor = {"left": 0, "center": PAGE_WIDTH // 2, "right": PAGE_WIDTH}[layout.letterhead_alignment]
    letterhead = _stack_texts([seller.name, " - ".join(seller.address)], anchor, layout.letterhead_alignment)
    right_fields = [
        [Cell(label + suffix, _RIGHT_COLUMN), Cell(value, _RIGHT_COLUMN + _VALUE_OFFSET)] for label, value in fields
    ]
    inline_fields = _stack_texts([f"{label}{suffix} {value}" for label, value in fields])
    parties = _join_columns(_stack_texts(seller_texts), _stack_texts(buyer_texts, _RIGHT_COLUMN))
    blocks = {
        "stacked": [letterhead, title, inline_fields, buyer],
        "buyer_beside_fields": [letterhead, _join_columns(buyer, right_fields), title],
        "seller_beside_fields": [title, _join_columns(_stack_texts(seller_texts), right_fields), buyer],
        "parties_in_columns": [parties, title, inline_fields],
        "labels_above": [letterhead, buyer, title, _place_labels_above(fields)],
    }[layout.header_style]
    return [line for block in blocks for line in (*block, [])]


def _build_table_line(layout: Layout, texts: dict[str, str], *, is_bold: bool = False) -> TableLine:
    widths = _LEFT_ALIGNED_WIDTHS | _RIGHT_ALIGNED_WIDTHS
    widths["description"] = PAGE_WIDTH - sum(widths.get(name, 0) for name in layout.columns)
    line, start = TableLine(), 0
    for name in layout.columns:
        if name in _RIGHT_ALIGNED_WIDTHS:
            line.append(Cell(texts.get(name, ""), start + widths[name] - 2, "right", is_bold))
        else:
            line.append(Cell(texts.get(name, ""), start, "left", is_bold))
        start += widths[name]
    return line


def _build_row(layout: Layout, row: Row, position: int) -> list[Line]:
    format_amount = layout.format_money if layout.has_currency_in_rows else layout.format_number
    first, *continuations = textwrap.wrap(row.description, layout.description_width, break_on_hyphens=False)
    texts = {
        "position": str(position),
        "code": row.code,
        "description": first,
        "quantity": layout.format_number(row.quantity),
        "unit": layout.labels["unit_name"],
        "unit_price": format_amount(row.unit_price),
        "line_discount": f"{row.discount_percent}%" if row.discount_percent else "",
        "tax": f"{layout.language.tax_rate.replace('.', layout.separators[1])}%",
        "amount": format_amount(row.amount),
    }
    return [_build_table_line(layout, each) for each in (texts, *({"description": text} for text in continuations))]


def _build_totals(invoice: Invoice, layout: Layout) -> list[Line]:
    labels, amounts = layout.labels, []
    is_adjusted = bool(invoice.discount or invoice.charges)
    if is_adjusted and layout.is_taxed:
        amounts.append((labels["subtotal"], invoice.subtotal))
    if invoice.discount:
        amounts.append((f"{labels['discount']} {invoice.discount_percent}%", -invoice.discount))
    if invoice.charges:
        amounts.append((labels["charges"], invoice.charges))
    if layout.is_taxed:
        amounts.append((labels["net" if is_adjusted else layout.net_label], invoice.net))
        amounts.append((f"{labels['tax']} {layout.format_number(invoice.tax_percent)}%", invoice.tax))
    pairs = [(label, layout.format_money(amount)) for label, amount in (*amounts, (labels["total"], invoice.total))]
    if layout.totals_style == "labels_above":
        return [line for group in batched(pairs, 4, strict=False) for line in _place_labels_above(group)]
    if layout.totals_style == "left":
        return _stack_texts([f"{label}{layout.label_suffix} {text}" for label, text in pairs])
    return [
        [Cell(label + layout.label_suffix, _RIGHT_COLUMN), Cell(text, PAGE_WIDTH - 2, "right")] for label, text in pairs
    ]


def _build_references(invoice: Invoice, layout: Layout) -> list[Line]:
    references = {"order_sentence": invoice.earlier_order, "credit_sentence": invoice.credited_invoice}
    return _stack_texts(
        [layout.labels[name].format(each[0], layout.format_date(each[1])) for name, each in references.items() if each]
    )


def _build_closing(invoice: Invoice, layout: Layout) -> list[Line]:
    has_due_sentence = invoice.due_date and layout.due_date_position == "sentence"
    due_sentence = has_due_sentence and layout.labels["due_sentence"].format(layout.format_date(invoice.due_date))
    return _stack_texts([text for text in (due_sentence, invoice.note, layout.closing) if text])


def build_pages(invoice: Invoice, layout: Layout) -> list[list[Line]]:
    sender, labels, rule = invoice.sender, layout.labels, [RULE] * layout.has_rules
    tax_id = f"{labels['tax_id']} {layout.language.tax_id_prefix}{sender.party.number}{sender.bank_account[:4]}"
    footer = [Cell(tax_id), Cell(f"Bank {sender.bank_account}", 36)]
    groups = list(batched(enumerate(invoice.rows, 1), layout.rows_per_page, strict=False))
    pages = []
    for page_number, group in enumerate(groups, 1):
        if page_number == 1:
            lines = [*_build_header(invoice, layout), *_build_references(invoice, layout)]
        else:
            lines = [[Cell(sender.party.name), Cell(f"{labels['invoice']} {invoice.number}", _RIGHT_COLUMN)], []]
        lines += [_build_table_line(layout, labels, is_bold=True), *rule]
        lines += [*chain.from_iterable(_build_row(layout, row, position) for position, row in group), *rule]
        if page_number == len(groups):
            lines += [[], *_build_totals(invoice, layout), [], *_build_closing(invoice, layout)]
        elif layout.has_carried_sum:
            carried = layout.format_money(sum(row.amount for _, row in group))
            lines.append([Cell(labels["carried"], _RIGHT_COLUMN), Cell(carried, PAGE_WIDTH - 2, "right")])
        page_label = Cell(labels["page"].format(page_number, len(groups)), PAGE_WIDTH, "right")
        pages.append([*lines, [], footer + [page_label] * (layout.medium == "pdf" or len(groups) > 1)])
    return pages
