import json
from hashlib import sha256

from tests.documents.helpers import create_service, read_content, read_error


async def test_pointers_select_text_and_id():
    async with create_service(text_pointer="/message/parts/0", id_pointer="/id") as service:
        wrapped = b'{"id": 12345678901234567890, "at": 1, "message": {"parts": ["Total:\\n5 \\u20ac"]}}'
        document = await service.load_document(wrapped)
        assert document.embedded_id == "12345678901234567890"
        assert document.sha256 == sha256("Total:\n5 €".encode()).hexdigest()
        assert (await service.read_document(document)).content == "Total:\n5 €"
        assert await read_content(service, '{"id": "a", "message": {"parts": ["<p>Hi<br>there"]}}') == "Hi\nthere"
        assert await read_content(service, '{"id": "a", "message": {"parts": [{"n": 1.10}]}}') == "n: 1.10"
        assert (
            await read_content(service, json.dumps({"id": 1, "message": {"parts": ["a b" * 50_000]}})) == "a b" * 50_000
        )
        assert await read_content(service, "not JSON") == "not JSON"
        assert "text_pointer" in await read_error(service, '{"id": "a"}')
        assert "id_pointer" in await read_error(service, '{"message": {"parts": ["x"]}}')
        assert "more than one" in await read_error(service, '{"id": 1, "id": 2, "message": {"parts": ["x"]}}')
