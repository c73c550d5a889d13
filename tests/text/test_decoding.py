import pytest

from strictstream.text.decoding import decode_text
from strictstream.text.errors import UnreadableError

PADDING = "\nPayment is due within 30 days of the invoice date." * 5


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_common_encodings_decode_identically(encoding):
    assert decode_text("Müller & Söhne: 12,50 €".encode(encoding)) == "Müller & Söhne: 12,50 €"


@pytest.mark.parametrize("padding", ["", PADDING])
@pytest.mark.parametrize(
    "text",
    [
        "Total: £12.50",
        "Facture n° 12, Société Lefèvre à Nîmes, 1\xa0234,00 €",
        "Factura Nº 3, Señor Muñoz",
        "Søren Ærø ApS",
        "It’s broken – please “fix” it",
        "São João Ltda",
        "Zoë paid ¥500 for 3 × ½ m² of Acme® felt, § 14",
        "Total £5 at the café",
        "Total in GB£",
        "Größe: Straße",
    ],
)
def test_undeclared_windows_1252_is_decoded(text, padding):
    assert decode_text((text + padding).encode("cp1252")) == text + padding


@pytest.mark.parametrize("padding", ["", PADDING])
@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1250", "Zakład Usług Łódź, 100 zł."),
        ("cp1250", "Seller: Dvořák a Černý s.r.o."),
        ("cp1250", "Számla: Győr Kft."),
        ("cp1251", "Seller: ООО Ромашка."),
        ("cp1254", "Şirket Işık Ağaç."),
        ("shift_jis", "請求書 株式会社山田 1000."),
        ("mac_roman", "Café Müller."),
        ("cp850", "Schäfer & Söhne."),
        ("iso8859_15", "Gesamt 12,50 €."),
    ],
)
def test_declared_charset_is_used(encoding, text, padding):
    data = (text + padding).encode(encoding)
    assert decode_text(data, encoding) == text + padding


@pytest.mark.parametrize(
    ("encoded", "label"),
    [
        ("utf-8", "iso-8859-1"),
        ("utf-16", "utf-8"),
        ("cp1252", "utf-8"),
        ("cp1252", "us-ascii"),
        ("cp1252", "iso-8859-1"),
        ("utf-8", "no-such-thing"),
        ("cp1252", "zip"),
    ],
)
def test_wrong_charset_label_is_ignored(encoded, label):
    assert decode_text("Müller: 5 € für Café".encode(encoded), label) == "Müller: 5 € für Café"


def test_iso_2022_is_not_decoded_as_ascii():
    assert decode_text("請求書".encode("iso-2022-jp"), "ISO-2022-JP") == "請求書"


@pytest.mark.parametrize("data", [b"", b"\xef\xbb\xbf"])
def test_empty_input_decodes_to_empty_string(data):
    assert decode_text(data) == ""


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp932", "請求書\n株式会社山田商店 御中\n品名,数量,金額\nコピー用紙,2,1000\n合計 1,100円"),
        ("gbk", "发票\n销售方：北京华信科技有限公司\n货物名称,数量,金额\n打印纸,2,1000\n合计 1,130.00"),
        ("cp949", "세금계산서\n공급자: 주식회사 한빛상사\n품목,수량,금액\n복사용지,2,1000\n합계 1,100원"),
        ("cp1251", "Счёт № 7\nПоставщик: ООО Ромашка\nТовар;Количество;Сумма\nБумага;2;1000\nИтого 1 200,00"),
        ("cp1250", "Faktura VAT nr 7\nSprzedawca: Zakład Usług Wiśniewski\nIlość;Cena;Wartość\nDo zapłaty 100 zł"),
        ("cp1250", "Faktura - daňový doklad\nDodavatel: Dvořák s.r.o.\nMnožství;Cena\nCelkem k úhradě 100 Kč"),
        ("cp1254", "Fatura\nSatıcı: Işık Ağaç Şirketi\nAçıklama;Miktar;Tutar\nÖdenecek tutar 1.200,00 TL"),
    ],
)
def test_undeclared_code_page_is_decoded(encoding, text):
    assert decode_text(text.encode(encoding)) == text


@pytest.mark.parametrize("charset", [None, "utf-8"])
@pytest.mark.parametrize("text", ["Müller & Söhne: 12,50 €", "請求書 株式会社山田"])
def test_truncated_utf8_is_an_error(text, charset):
    with pytest.raises(UnreadableError, match=r"not valid utf-8.*unexpected end of data"):
        decode_text(text.encode()[:-1], charset)
