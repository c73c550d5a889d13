"""Builders of synthetic PDFs, scans and emails. The same arguments give the same bytes."""

from email.message import EmailMessage
from io import BytesIO
from mimetypes import guess_type

import pypdfium2
from reportlab.lib.pagesizes import A4
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas

INVOICE = """Harbour Lamps Ltd\tBill to: Quill & Sons
4 Mill Lane\t18 Station Road
Invoice INV-2041
Date: 3 March 2026
Description\tQuantity\tUnit price\tAmount
Desk lamp\t2\t100.00\t200.00
Spare bulb\t4\t2.50\t10.00
Total\t\t\t210.00"""


def draw_pdf(draw, **options):
    """Return the PDF that `draw(canvas)` produces."""
    buffer = BytesIO()
    canvas = Canvas(buffer, pagesize=A4, invariant=True, **options)
    draw(canvas)
    canvas.save()
    return buffer.getvalue()


def build_pdf(*pages, password=None):
    """Each page is text, in which a tab starts the next column, or the bytes of an image that fills it."""

    def draw_pages(canvas):
        for page in pages:
            if isinstance(page, bytes):
                canvas.drawImage(ImageReader(BytesIO(page)), 0, 0, *A4)
            else:
                canvas.setFont("Helvetica", 10)
                for row, line in enumerate(page.splitlines()):
                    for column, cell in enumerate(line.split("\t")):
                        canvas.drawString(50 + (110 + 90 * column if column else 0), 790 - 14 * row, cell)
            canvas.showPage()

    return draw_pdf(draw_pages, encrypt=password)


def build_scan(text=INVOICE, *, format="PNG", rotation=0, height=842):
    """An image of a page, or of its top `height` points, rotated by `rotation` degrees."""
    with pypdfium2.PdfDocument(build_pdf(text)) as document:
        image = document[0].render(scale=2, crop=(0, max(0, A4[1] - height), 0, 0)).to_pil().convert("L")
    buffer = BytesIO()
    image.rotate(rotation, resample=3, expand=True, fillcolor=255).save(buffer, format)
    return buffer.getvalue()


def build_scanned_pdf(*pages):
    return build_pdf(*(build_scan(page) for page in pages))


def build_message(body="Please find our invoice attached.", *, html=None, attachments=(), inline=(), **headers):
    """Files are a dict or pairs of name and bytes. An attached EmailMessage is forwarded; `inline` needs `html`."""
    mail = EmailMessage()
    defaults = {"from": "accounts@harbour-lamps.example", "subject": "Invoice", "message_id": "<1@harbour.example>"}
    for name, value in (defaults | headers).items():
        if value is not None:
            mail[name.replace("_", "-").title()] = value
    mail.set_content(body)
    if html is not None:
        mail.add_alternative(html, subtype="html")
    for name, content in _iter_pairs(inline):
        mail.get_body(("related", "html")).add_related(
            content, *_guess_type(name), cid=f"<{name}>", filename=name, disposition="inline"
        )
    for name, content in _iter_pairs(attachments):
        mail.add_attachment(content, *(_guess_type(name) if isinstance(content, bytes) else ()), filename=name)
    for number, part in enumerate(part for part in mail.walk() if part.get_content_maintype() == "multipart"):
        part.set_boundary(f"=_part_{number}_")
    return mail


def build_email(*args, **options):
    """Return the bytes of `build_message(...)`."""
    return build_message(*args, **options).as_bytes()


def _iter_pairs(files):
    return files.items() if isinstance(files, dict) else files


def _guess_type(name):
    media_type = guess_type(name)[0] or "application/octet-stream"
    return ("application/octet-stream" if media_type.startswith("message/") else media_type).split("/")
