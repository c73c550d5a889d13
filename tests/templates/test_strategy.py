"""The template strategy in the whole pipeline: promotion, sampling, demotion and scope."""

import pytest
from pydantic import ValidationError

from strictstream.core.datasets import Case
from strictstream.extraction.settings import ExtractionSettings
from strictstream.templates.layout import Layout
from tests.templates.documents import build_invoice, open_pipeline

TRAINING = [build_invoice(number) for number in range(3)]


async def test_template_answers_after_reproducing_two_model_answers():
    async with open_pipeline() as pipeline:
        assert await pipeline.train(TRAINING) == ["model"] * 3
        for number, row_count in ((3, 1), (4, 40)):
            text, expected = build_invoice(number, row_count=row_count)
            outcome = await pipeline.extract(text, None)
            assert (outcome.extracted_by, outcome.data, outcome.attempts) == ("template", expected, [])
            assert outcome.evidence["/total"].text == expected["total"]
            assert outcome.business_key


async def test_rules_are_not_compiled_until_they_could_answer():
    async with open_pipeline() as pipeline:
        await pipeline.train(TRAINING)
        [template] = pipeline.extractor.templates.store.list_templates()
        assert (len(template.samples), template.layout, template.has_untested_samples) == (3, None, True)


async def test_disagreement_among_the_first_answers_prevents_promotion():
    async with open_pipeline() as pipeline:
        await pipeline.train([*map(build_trading_invoice, range(2)), build_trading_invoice(2, "Leeds Chandlers Ltd")])
        assert await pipeline.train([build_trading_invoice(3)]) == ["model"]


async def test_active_template_with_two_samples_is_still_demoted():
    async with open_pipeline(template_sample_share=1) as pipeline:
        await pipeline.train(map(build_trading_invoice, range(3)))
        learner = pipeline.extractor.templates
        [template] = learner.store.list_templates()
        assert learner.get_state(template) == "active"
        learner.store.remove_record(next(iter(template.samples)))
        assert learner.get_state(template) == "active"
        await pipeline.train([build_trading_invoice(3, "Leeds Chandlers Ltd")])
        assert learner.get_state(template) == "learning"


async def test_resent_document_does_not_promote_a_template():
    async with open_pipeline() as pipeline:
        assert set(await pipeline.train([TRAINING[0]] * 5 + [TRAINING[1]] * 2)) == {"model"}


@pytest.mark.parametrize(
    "change", [{"shipping": "9.50"}, {"title": "Credit note"}, {"extra": "CANCELLED"}, {"seller": "Other Ropes Ltd"}]
)
async def test_new_variant_goes_to_the_model(change):
    async with open_pipeline() as pipeline:
        await pipeline.train(TRAINING)
        assert await pipeline.train([build_invoice(3, **change), build_invoice(4)]) == ["model", "template"]


async def test_optional_line_is_learned_from_one_answer():
    async with open_pipeline() as pipeline:
        await pipeline.train([*TRAINING, build_invoice(3, shipping="9.50")])
        text, expected = build_invoice(4, shipping="14.00")
        outcome = await pipeline.extract(text, None)
        assert (outcome.extracted_by, outcome.data) == ("template", expected)


async def test_answer_that_fails_a_check_goes_to_the_model():
    async with open_pipeline() as pipeline:
        await pipeline.train(TRAINING)
        text, expected = build_invoice(3)
        outcome = await pipeline.extract(text.replace(expected["total"], "999.99"), expected | {"total": "999.99"})
        assert (outcome.extracted_by, len(outcome.attempts)) == ("model", 1)
        assert pipeline.extractor.templates.counts["invoice", "failed_checks"] == 1


def build_trading_invoice(number, seller="Harbour Supplies Ltd"):
    """The checks accept either of its two names as the seller."""
    text, expected = build_invoice(number, extra="Trading as Leeds Chandlers Ltd")
    return text, expected | {"seller": seller}


async def test_disagreement_in_the_sampled_share_demotes_the_template():
    async with open_pipeline(template_sample_share=0.2) as pipeline:
        await pipeline.train(map(build_trading_invoice, range(3)))
        origins = await pipeline.train(build_trading_invoice(n, "Leeds Chandlers Ltd") for n in range(3, 23))
        counts = pipeline.extractor.templates.counts
        assert (counts["invoice", "sampled"], counts["invoice", "disagreed"]) == (1, 1)
        assert set(origins[origins.index("model") :]) == {"model"}


async def test_model_error_is_not_amplified_past_a_correction():
    async with open_pipeline() as pipeline:
        assert (await pipeline.train(map(build_trading_invoice, range(4))))[-1] == "template"
        text, corrected = build_trading_invoice(3, "Leeds Chandlers Ltd")
        pipeline.extractor.learn(Case("invoice/3", text, expected=corrected))
        assert set(await pipeline.train(map(build_trading_invoice, range(4, 40)))) == {"model"}


async def test_templates_are_scoped_by_tenant():
    async with open_pipeline() as pipeline:
        await pipeline.train(TRAINING, tenant="acme")
        assert await pipeline.train([build_invoice(3)], tenant="acme") == ["template"]
        assert await pipeline.train([build_invoice(3)], tenant="globex") == ["model"]
        assert await pipeline.train([build_invoice(3)]) == ["model"]


async def test_error_in_a_template_does_not_fail_the_document(monkeypatch):
    async with open_pipeline() as pipeline:
        await pipeline.train(TRAINING)
        monkeypatch.setattr(Layout, "read_page", lambda *_: 1 / 0)
        text, expected = build_invoice(3)
        assert (await pipeline.extract(text, expected)).data == expected


async def test_classification_schema_has_no_templates():
    async with open_pipeline("ticket") as pipeline:
        assert pipeline.extractor.templates.start_lookup("ticket", "My card is lost.", {}) is None


def test_template_strategy_requires_the_model():
    with pytest.raises(ValidationError, match='"template" needs "model"'):
        ExtractionSettings(schema="invoice", strategies=["template"])
