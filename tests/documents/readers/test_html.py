import pytest

from strictstream.core.outcome import Reason
from tests.documents.helpers import read_content, read_error, shared_loop

pytestmark = shared_loop


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<table><tr><td>Lamp<td>2<td>100,00<tr><td>Total<td><td>200,00</table>", "Lamp\t2\t100,00\nTotal\t\t200,00"),
        ("<TABLE><TR><TD><P>Lamp</P><P>red</P></TD>\r\n<TD><DIV>2</DIV></TD></TR></TABLE>", "Lamp  red\t2"),
        (
            "<table><tr><td>Menu</td><td><p>Dear all</p><table><tr><td>A<td>1<tr><td>B<td>2</table></table>",
            "Menu\nDear all\nA\t1\nB\t2",
        ),
        ("<table><tr><td><table><tr><td>Lamp<tr><td>red</table><td>2<td>9.00</table>", "Lamp  red\t2\t9.00"),
        ('<div style="display: flex"><span>2</span> <span>100,00</span></div>', "2\t100,00"),
        ('<p><span style="display:inline-block">2</span> <span style="float:right">100</span>', "2\t100"),
        ("<p>$12<sup>50</sup> on the 1<sup>st</sup>, <b>1</b>00 in all", "$12.50 on the 1st, 100 in all"),
        ("<p>$150<sup><a>1</a></sup> for 5 m<sup>2</sup>, 12<sub>3</sub>", "$150¹ for 5 m², 12\t3"),
        ('<p><b>$19</b><span style="vertical-align:top;font-size:9px">99</span>', "$19.99"),
        ("<p><s>1<b>80</b></s> 135 <del>old</del>", "<del>180</del> 135 <del>old</del>"),
        (
            "<style>.old{text-decoration:line-through}</style><table><tr class=old><td>Lamp<td>5</table>",
            "<del>Lamp</del>\t<del>5</del>",
        ),
        ("<p><input type=radio>Cash<input type=checkbox checked>Card", "[ ] Cash [x] Card"),
        ("<p>Quill &amp;\n   Sons<br>5&nbsp;&euro;", "Quill & Sons\n5\xa0€"),
        ("<pre>a   1\nb   2</pre>", "a   1\nb   2"),
        ('<p><input value="7"><select><option>EUR<option selected>GBP</select>', "7 GBP"),
        ('<div style="font-size:0"><p style="font-size:14px">Shown</p></div>', "Shown"),
        ('<table bgcolor="#003366"><tr><td style="color:#fff">Shown</table>', "Shown"),
        ("<style>@media (max-width:600px){.wide{display:none}}</style><p class=wide>Shown", "Shown"),
        ("<style>p.on{display:block} p{display:none}</style><p class=on>Shown", "Shown"),
        ("<html><body>" + "<font>" * 200 + "Shown", "Shown"),
    ],
)
async def test_renders_visible_text(service, html, text):
    assert await read_content(service, html) == text


@pytest.mark.parametrize(
    "hidden",
    [
        "<script>total = 9</script>",
        "<style>p { margin: 9px }</style>",
        "<!-- 9 -->",
        "<template>9</template>",
        "<p hidden>9</p>",
        '<input type="hidden" value="9">',
        '<div style="DISPLAY : None !important"><b>9</b></div>',
        '<p style="visibility:hidden">9</p>',
        '<p style="font-size:0px"><b>9</b></p>',
        '<p style="opacity:0">9</p>',
        '<p style="max-height:0;overflow:hidden">9</p>',
        '<p style="position:absolute;left:-9999px">9</p>',
        '<p style="color:#FFF">9</p>',
        "<style>.a, .preview { display: none }</style><p class=preview>9</p>",
    ],
)
async def test_omits_hidden_elements(service, hidden):
    assert await read_content(service, f"<html><title>9</title><body>{hidden}<p>Total 5</p></body></html>") == "Total 5"


async def test_meta_charset_is_used(service):
    assert await read_content(service, '<meta charset="windows-1250"><p>Łódź'.encode("cp1250")) == "Łódź"


async def test_file_extension_selects_reader(service):
    assert await read_content(service, "Total <b>5</b>", name="MAIL.HTM") == "Total 5"


@pytest.mark.parametrize("html", ["<html><body><table><tr><td>Total<td>12", '<p>Total</p><p class="su'])
async def test_truncated_html_is_rejected(service, html):
    assert "truncated" in await read_error(service, html)


async def test_deep_nesting_is_too_large(service):
    assert "nested" in await read_error(service, "<div>" * 500, reason=Reason.TOO_LARGE)
