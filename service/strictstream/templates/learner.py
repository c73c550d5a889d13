"""Answers from promoted templates, and learns from the model's answers and from corrections."""

import time
from collections import Counter, OrderedDict, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from typing import Any

from strictstream.core.context import TENANT, Context
from strictstream.core.datasets import Case
from strictstream.core.hashing import hash_value
from strictstream.core.json_pointer import resolve_pointer
from strictstream.core.template_records import (
    RETENTION_DAYS,
    TemplateChange,
    TemplateRecord,
    TemplateSample,
    TemplateVeto,
)
from strictstream.extraction.settings import ExtractionSettings
from strictstream.schema import Schema
from strictstream.task.domain import Domain
from strictstream.templates.layout import Layout, ParsedSample, Reading
from strictstream.templates.page import Page
from strictstream.templates.store import (
    MAX_SAMPLES,
    PROMOTION_COUNT,
    Scope,
    Sketch,
    State,
    Template,
    TemplateStore,
    build_sketch,
    extract_letters,
)
from strictstream.templates.values import Values, build_data, flatten_data, is_same_value, supports_templates
from strictstream.validation.labels.vocabulary import build_vocabulary

MAX_CHARACTERS = 40_000  # Longer documents go to the model, and are not stored.
RESULTS = ("answered", "no_template", "learning", "blocked", "abstained", "failed_checks", "sampled", "disagreed")
_MAX_PARSED_CHARACTERS = 1_500_000  # A parsed sample takes about 100 bytes for each character.
_MAX_PENDING_CHANGES = 10_000
_MAX_BACKOFF = 64


@dataclass
class Lookup:
    """One document, from before the model's call until its answer."""

    schema: Schema
    scope: Scope
    text: str
    page: Page | None = None  # Parsed for the first reading, and reused for the sample.
    _layout: Layout | None = None
    _reading: Reading | None = None

    @cached_property
    def id(self) -> str:
        return sha256(f"{self.scope}{self.text}".encode(errors="replace")).hexdigest()[:24]

    @cached_property
    def sketch(self) -> Sketch:
        return build_sketch(self.text)

    def read_page(self, layout: Layout) -> Reading | None:
        """Reuse the prediction's reading for the shadow run, unless the template has changed since."""
        if layout is not self._layout and layout.is_consistent:
            self.page = self.page or Page(self.text)
            self._layout, self._reading = layout, layout.find_reading(self.page)
        return self._reading if layout is self._layout else None


class TemplateLearner:
    """Not thread-safe. A worker calls `start_sharing`, and then exchanges changes with the others."""

    def __init__(self, settings: ExtractionSettings, schemas: Sequence[Schema], domains: Mapping[str, Domain]) -> None:
        self.store = TemplateStore()
        self.is_loaded = True  # False until a worker has read the stored records.
        self._is_shared = False
        self.counts = Counter({(schema.name, result): 0 for schema in schemas for result in RESULTS})
        self._sample_share = settings.template_sample_share
        self._schemas = {schema.name: schema for schema in schemas if supports_templates(schema.root)}
        self._fingerprints = {schema.name: compute_fingerprint(settings, schema) for schema in self._schemas.values()}
        self._sender_pointers = {name: _find_sender_pointer(one, domains[name]) for name, one in self._schemas.items()}
        self._changes: deque[TemplateChange] = deque(maxlen=_MAX_PENDING_CHANGES)
        self._parsed: OrderedDict[str, tuple[TemplateSample, ParsedSample]] = OrderedDict()
        self._parsed_characters = 0

    def start_sharing(self) -> None:
        self._is_shared, self.is_loaded = True, False

    def start_lookup(self, schema_name: str, text: str, context: Context) -> Lookup | None:
        """Return None if templates do not apply to the schema or the text."""
        if (schema := self._schemas.get(schema_name)) is None or not 0 < len(text) <= MAX_CHARACTERS:
            return None
        return Lookup(schema, (schema.name, self._fingerprints[schema.name], context.get(TENANT) or None), text)

    def predict_data(self, lookup: Lookup) -> Any:
        """Return unchecked data, or None if the document needs the model."""
        template = self.store.find_template(lookup.scope, lookup.sketch) if self.is_loaded else None
        if template is None or (state := self.get_state(template)) is not State.ACTIVE:
            self.count_result(lookup, "no_template" if template is None else state.value)
        elif int(lookup.id[:8], 16) < self._sample_share * 2**32:
            self.count_result(lookup, "sampled")
        elif (
            template.miss_count > MAX_SAMPLES
            or (reading := lookup.read_page(self._get_layout(template))) is None
            or reading.doubt
        ):
            self.count_result(lookup, "abstained")
        else:
            lookup.page = None  # It is large, and only learning needs it again.
            return build_data(lookup.schema.root, reading.values)
        return None

    def get_state(self, template: Template) -> State:
        state = self._get_tested_state(template)
        if (
            state is State.ACTIVE
            and template.miss_count <= MAX_SAMPLES
            and not self._get_layout(template).is_consistent
        ):
            return State.BLOCKED
        return state

    def get_sender_name(self, sample: TemplateSample) -> str:
        return self._get_sender_name(sample.schema, sample.data)

    def count_result(self, lookup: Lookup, result: str) -> None:
        self.counts[lookup.schema.name, result] += 1

    def learn_answer(self, lookup: Lookup, data: Any, source_hash: str = "") -> None:
        """Compare the model's verified `data` with the template's, and store it as a sample."""
        if self.store.has_record(lookup.id):  # A resent document proves nothing.
            return
        is_reproduced = None
        template = self.store.find_template(lookup.scope, lookup.sketch)
        state = template and self._get_tested_state(template)
        if template and (len(template.samples) > PROMOTION_COUNT or state is State.ACTIVE):
            template.miss_count += 1
            is_futile = template.miss_count > MAX_SAMPLES or state is State.BLOCKED
            if is_futile and template.miss_count % min(_MAX_BACKOFF, template.miss_count // MAX_SAMPLES + 1):
                return  # Compiling costs more than a model call's own CPU time.
            reading = lookup.read_page(self._get_layout(template))
            if is_reproduced := _compare_reading(reading, flatten_data(lookup.schema.root, data)):
                template.miss_count = 0
            elif is_reproduced is False:
                self.count_result(lookup, "disagreed")
        sample = self._build_sample(lookup, data, template, is_reproduced=is_reproduced, sha256=source_hash)
        self._publish_record(sample, self.store.add_sample(sample, lookup.sketch, template))
        if lookup.page:
            self._parse_sample(lookup.schema, sample, lookup.page)

    def learn_case(self, case: Case, schema_name: str) -> None:
        """Add a reviewer's values. Every rule of the template must agree with them from now on."""
        lookup = self.start_lookup(schema_name, case.text or "", case.context or {})
        if lookup is None or not case.expected:
            return
        if any(field.name not in case.expected for field in lookup.schema.root.fields if field.required):
            return  # It is of an earlier version of the schema.
        template = self.store.find_template(lookup.scope, lookup.sketch)
        sample = self._build_sample(lookup, case.expected, template, is_reviewed=True)
        self.store.add_record(replace(sample, id=case.id, at=0))

    def record_correction(self, schema_name: str, text: str, context: Context, case_id: str, data: Any) -> None:
        """Demote the template of a corrected or retracted event, and drop the sample of its document."""
        if (lookup := self.start_lookup(schema_name, text, context)) is None:
            return
        template = self.store.find_template(lookup.scope, lookup.sketch)
        schema, fingerprint, tenant = lookup.scope
        veto = TemplateVeto(
            id=f"veto/{case_id}",
            schema=schema,
            fingerprint=fingerprint,
            tenant=tenant,
            at=time.time(),
            sender=template.sender if template else self._get_sender(lookup, data),
            case_id=case_id,
            features=tuple(lookup.sketch.features),
        )
        self._publish_record(veto, self.store.add_record(veto))
        self.store.remove_record(lookup.id)
        self._queue_change(lookup.id, None)

    def apply_change(self, id: str, record: TemplateRecord | None) -> None:
        """Apply a record of the templates topic."""
        if record is None:
            self.store.remove_record(id)
        elif self._fingerprints.get(record.schema) == record.fingerprint and not self.has_sample(id):
            self.store.add_record(record)

    def has_sample(self, id: str) -> bool:
        return self.store.has_record(id) and id not in self.store.vetoes

    def take_changes(self) -> list[TemplateChange]:
        changes = list(self._changes)
        self._changes.clear()
        return changes

    def apply_retention(self) -> None:
        """Drop expired samples, and rewrite each veto before the topic's retention deletes it."""
        self.store.remove_expired_samples()
        now = time.time()
        for veto in list(self.store.vetoes.values()):
            if (now - veto.at) // 86_400 % (RETENTION_DAYS // 9) == RETENTION_DAYS // 9 - 1:
                self._queue_change(veto.id, veto)

    def _publish_record(self, record: TemplateRecord, displaced_ids: list[str]) -> None:
        self._queue_change(record.id, record)
        for id in displaced_ids:
            self._queue_change(id, None)

    def _queue_change(self, id: str, record: TemplateRecord | None) -> None:
        if self._is_shared:
            self._changes.append((id, record))

    def _build_sample(self, lookup: Lookup, data: Any, template: Template | None, **fields: Any) -> TemplateSample:
        schema, fingerprint, tenant = lookup.scope
        return TemplateSample(
            id=lookup.id,
            schema=schema,
            fingerprint=fingerprint,
            tenant=tenant,
            at=time.time(),
            sender=self._get_sender(lookup, data),
            template=template.id if template else lookup.id[:12],
            text=lookup.text,
            data=data,
            **fields,
        )

    def _get_sender_name(self, schema_name: str, data: Any) -> str:
        name = resolve_pointer(data, pointer) if (pointer := self._sender_pointers[schema_name]) else None
        return name if isinstance(name, str) else ""

    def _get_sender(self, lookup: Lookup, data: Any) -> str:
        letters = "".join(extract_letters(self._get_sender_name(lookup.schema.name, data)).split())
        return letters if letters in lookup.sketch.letters else ""

    def _get_tested_state(self, template: Template) -> State:
        """Most layouts never recur, so the first shadow runs wait until they can promote the template."""
        if (
            template.has_untested_samples
            and len(template.samples) > PROMOTION_COUNT
            and self.store.get_state(template) is State.LEARNING
        ):
            template.has_untested_samples = False
            self._test_first_answers(template)
        return self.store.get_state(template)

    def _test_first_answers(self, template: Template) -> None:
        """Read each with the rules of the samples before it. The results are not shared: every worker derives them."""
        schema = self._schemas[template.scope[0]]
        samples = sorted(template.samples.values(), key=lambda sample: sample.at)
        answers = [(index, sample) for index, sample in enumerate(samples) if not sample.is_reviewed]
        for index, sample in answers[: PROMOTION_COUNT + 1]:
            if index and sample.is_reproduced is None:
                layout, parsed = self._compile_layout(schema, samples[:index]), self._parse_sample(schema, sample)
                reading = layout.find_reading(parsed.body.page) if layout.is_consistent else None
                template.samples[sample.id] = replace(sample, is_reproduced=_compare_reading(reading, parsed.values))
        template.state = None

    def _get_layout(self, template: Template) -> Layout:
        if template.layout is None:
            template.layout = self._compile_layout(self._schemas[template.scope[0]], template.samples.values())
        return template.layout

    def _compile_layout(self, schema: Schema, samples: Iterable[TemplateSample]) -> Layout:
        samples = sorted(samples, key=lambda sample: (sample.is_reviewed, sample.at))
        return Layout(schema.root, [self._parse_sample(schema, sample) for sample in samples])

    def _parse_sample(self, schema: Schema, sample: TemplateSample, page: Page | None = None) -> ParsedSample:
        cached, parsed = self._parsed.pop(sample.id, (None, None))
        self._parsed_characters += len(sample.text) - (len(cached.text) if cached else 0)
        if cached is None or parsed is None or cached.data is not sample.data or cached.text != sample.text:
            parsed = ParsedSample(schema.root, page or Page(sample.text), sample.data, sample.is_reviewed)
        self._parsed[sample.id] = sample, parsed
        while self._parsed_characters > _MAX_PARSED_CHARACTERS:
            self._parsed_characters -= len(self._parsed.popitem(last=False)[1][0].text)
        return parsed


def _compare_reading(reading: Reading | None, values: Values) -> bool | None:
    """Return whether `reading` reproduces the model's `values`, or None if it is absent or a wrong guess."""
    if reading and is_same_value(reading.values, values):
        return True
    return False if reading and not reading.doubt else None


def compute_fingerprint(settings: ExtractionSettings, schema: Schema) -> str:
    return hash_value([schema.version, settings.instructions])


def _find_sender_pointer(schema: Schema, domain: Domain) -> str | None:
    fields = build_vocabulary(schema.root, domain.lexicon).fields
    return next((field.pointer for field in fields if field.concept and field.concept.issuer), None)
