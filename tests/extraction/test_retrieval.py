from strictstream.extraction.chunking.retrieval import choose_passages
from strictstream.schema import load_schema

FILLER = "The recipient shall keep all information secret, as set out in Section 4.2 above.\n"


def test_passages_contain_field_values_and_map_to_document_offsets():
    expected = ["takes effect on 9 May 2024", "governed by the law of Vermont", "lasts for a term of 7 years"]
    content = "Agreement of Alder Labs\n" + "".join(f"{FILLER * 400}This agreement {each}.\n" for each in expected)
    content += FILLER * 400
    fields = tuple(field for field in load_schema("nda").root.fields if not field.item)
    excerpt = choose_passages(content, fields, 4000)
    assert len(excerpt.text.content) <= 4000
    for words in ["Alder Labs", *expected]:
        assert excerpt.to_document_offset(excerpt.text.content.index(words)) == content.index(words)
