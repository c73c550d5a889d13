"""Lists and deletes templates, which it derives from the topics as a worker does."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime

from strictstream.bootstrap import build_stages, load_schemas
from strictstream.core.errors import SettingsError
from strictstream.review.cases import read_settled_cases
from strictstream.review.template_records import delete_template_records, read_template_records
from strictstream.settings import Settings
from strictstream.task.domain import select_domain
from strictstream.templates.learner import TemplateLearner
from strictstream.templates.page import normalize_value


@dataclass(frozen=True, slots=True)
class TemplateSummary:
    id: str
    schema: str
    tenant: str | None
    state: str
    title: str  # The sender's name, or else the first line of a sample.
    samples: int
    corrections: int
    updated_at: str


class TemplateCatalog:
    """The stored records of `schema` and `tenant`, or of all if None."""

    def __init__(self, settings: Settings, schema: str | None = None, tenant: str | None = None) -> None:
        self._kafka = kafka = settings.kafka
        self._records = {
            id: record
            for id, record in read_template_records(kafka).items()
            if schema in (None, record.schema) and tenant in (None, record.tenant)
        }
        schemas = load_schemas(settings)
        domains = build_stages(settings.extraction, schemas).domains
        self._learner = TemplateLearner(
            settings.extraction, schemas, {s.name: select_domain(s, domains) for s in schemas}
        )
        for id, stored in self._records.items():
            self._learner.apply_change(id, stored)
        for case in read_settled_cases(kafka, schema):
            self._learner.learn_case(case.case, case.schema)

    def list_templates(self) -> list[TemplateSummary]:
        """Return those with the most samples first."""
        summaries = []
        for template in self._learner.store.list_templates():
            if answers := [sample for sample in template.samples.values() if not sample.is_reviewed]:
                newest = max(answers, key=lambda sample: sample.at)
                summary = TemplateSummary(
                    id=template.id,
                    schema=newest.schema,
                    tenant=newest.tenant,
                    state=self._learner.get_state(template),
                    title=self._learner.get_sender_name(newest) or newest.text.strip().partition("\n")[0][:80],
                    samples=len(answers),
                    corrections=len(template.samples) - len(answers),
                    updated_at=datetime.fromtimestamp(newest.at, UTC).isoformat(timespec="seconds"),
                )
                summaries.append(summary)
        return sorted(summaries, key=lambda summary: (-summary.samples, summary.id))

    def delete_templates(self, ids: Collection[str]) -> None:
        """Delete their samples and vetoes. Labelled cases remain."""
        store = self._learner.store
        templates = [template for template in store.list_templates() if template.id in ids]
        if unknown := set(ids) - {template.id for template in templates}:
            raise SettingsError(f"no template has the id {min(unknown)!r}; see `strictstream templates list`")
        vetoes = {veto.id for template in templates for veto in store.iter_vetoes(template)}
        self._delete_records(vetoes | {id for template in templates for id in template.samples})

    def delete_all(self) -> None:
        """Include the records of earlier schema versions, which are not listed."""
        self._delete_records(self._records)

    def delete_samples(self, text: str) -> list[str]:
        """Delete the samples that contain `text`, ignoring case, spacing and punctuation. Return their ids."""
        if not (normalized := normalize_value(text)):
            raise SettingsError(f"--containing needs a letter or digit, but is {text!r}")
        samples = (record for record in self._records.values() if record.kind == "sample")
        self._delete_records(ids := [sample.id for sample in samples if normalized in normalize_value(sample.text)])
        return ids

    def _delete_records(self, ids: Collection[str]) -> None:
        """Samples go before vetoes, so that a template is never unblocked while it can still answer."""
        stored = sorted((self._records[id] for id in ids if id in self._records), key=lambda one: one.kind == "veto")
        delete_template_records(self._kafka, [record.id for record in stored])
