"""Groups samples into templates, within a memory limit, and finds the template of a document."""

import re
import time
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterator, Set
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import chain
from typing import NamedTuple
from zlib import crc32

from strictstream.core.template_records import RETENTION_DAYS, TemplateRecord, TemplateSample, TemplateVeto
from strictstream.templates.coverage import CORE_SHARE
from strictstream.templates.layout import Layout

MAX_BYTES = 128_000_000
MAX_SAMPLES = 24  # Of one template.
MAX_VETOES = 20_000
PROMOTION_COUNT = 2  # Reproduced answers since the last disagreement or correction.

_MAX_REVIEWED_SAMPLES = 12
_BYTES_PER_CHARACTER = 8  # With the values, the features and the compiled rules.
_BYTES_PER_TEMPLATE = 12_000  # Mostly its entries in the index.
_MAX_POSTINGS = 32  # A feature of more templates does not help to find one.
_MAX_CANDIDATES = 6
_EXCERPT_CHARACTERS = 3000  # From each end of a document.
_MIN_SIMILARITY = 0.75
_MIN_FIRST_SIMILARITY = 0.35  # To a single sample, whose variable cells are not known yet.
_SEPARATORS = re.compile(r"  +")
_NOT_LETTERS = re.compile(r"[^\w\n\t]+|[\d_]+")
_ASCII_NOT_LETTERS = bytes(code for code in range(128) if _NOT_LETTERS.match(chr(code)))

Scope = tuple[str, str, str | None]


class Sketch(NamedTuple):
    """A cheap summary of a document's layout."""

    features: frozenset[int]
    letters: str


def extract_letters(text: str) -> str:
    """Keep only letters, tabs and line feeds. Deleting bytes is much faster than the regular expression."""
    kept = text.lower().encode(errors="ignore").translate(None, _ASCII_NOT_LETTERS).decode()
    return kept if kept.isascii() else _NOT_LETTERS.sub("", kept)


def build_sketch(text: str) -> Sketch:
    if len(text) > 2 * _EXCERPT_CHARACTERS:
        text = f"{text[:_EXCERPT_CHARACTERS]}\n{text[-_EXCERPT_CHARACTERS:]}"
    cells = extract_letters(_SEPARATORS.sub("\t", text)).split()
    return Sketch(frozenset(map(crc32, map(str.encode, cells))), "".join(cells))


class State(StrEnum):
    LEARNING = "learning"
    ACTIVE = "active"
    BLOCKED = "blocked"


@dataclass(slots=True, eq=False)
class Template:
    id: str
    scope: Scope
    sender: str
    samples: dict[str, TemplateSample] = field(default_factory=dict)
    features: dict[str, frozenset[int]] = field(default_factory=dict)  # By sample id.
    core: frozenset[int] = frozenset()
    state: State | None = None  # A cache, like `layout`.
    layout: Layout | None = None
    miss_count: int = 0  # Consecutive documents of this worker that it did not reproduce.
    has_untested_samples: bool = True  # Its first samples are stored with no shadow run.

    def measure_similarity(self, features: Set[int]) -> float:
        """Return 0 if a document with `features` has another layout."""
        shared = len(self.core & features)
        if len(self.samples) > 1:
            return similarity if (similarity := shared / (len(self.core) or 1)) >= _MIN_SIMILARITY else 0
        similarity = shared / (min(len(self.core), len(features)) or 1)
        return similarity / 2 if similarity >= _MIN_FIRST_SIMILARITY * (1 if self.sender else 1.5) else 0


class TemplateStore:
    def __init__(self, max_bytes: int = MAX_BYTES) -> None:
        self._max_bytes, self.byte_count = max_bytes, 0
        # In order of eviction: those of a single sample go first, so that one-off documents displace no template.
        self._singles: OrderedDict[Template, None] = OrderedDict()
        self._recurring: OrderedDict[Template, None] = OrderedDict()
        self._owners: dict[str, Template] = {}  # By sample id.
        self._postings: dict[Scope, dict[int, list[Template]]] = {}
        self.vetoes: dict[str, TemplateVeto] = {}
        self._sender_vetoes: defaultdict[tuple[Scope, str], dict[str, TemplateVeto]] = defaultdict(dict)

    def list_templates(self) -> list[Template]:
        return [*self._recurring, *self._singles]

    def has_record(self, id: str) -> bool:
        return id in self._owners or id in self.vetoes

    def find_template(self, scope: Scope, sketch: Sketch) -> Template | None:
        candidates = [one for one in self._list_candidates(scope, sketch.features) if one.sender in sketch.letters]
        best = max(candidates, key=lambda one: (one.measure_similarity(sketch.features), len(one.core)), default=None)
        if best is None or not best.measure_similarity(sketch.features):
            return None
        if best in self._recurring:
            self._recurring.move_to_end(best)
        return best

    def get_state(self, template: Template) -> State:
        if template.state is None:
            samples, vetoes = template.samples.values(), list(self.iter_vetoes(template))
            failures = [record.at for record in vetoes] + [one.at for one in samples if one.is_reproduced is False]
            demoted_at = max(failures, default=0)
            if any(veto.case_id not in template.samples for veto in vetoes):
                template.state = State.BLOCKED
            elif sum(bool(one.is_reproduced) and one.at > demoted_at for one in samples) >= PROMOTION_COUNT:
                template.state = State.ACTIVE
            else:
                template.state = State.LEARNING
        return template.state

    def iter_vetoes(self, template: Template) -> Iterator[TemplateVeto]:
        vetoes = self._sender_vetoes.get((template.scope, template.sender), {}).values()
        return (veto for veto in vetoes if template.measure_similarity(set(veto.features)))

    def add_record(self, record: TemplateRecord) -> list[str]:
        """Return the ids of the records that it displaced, other than labelled cases."""
        self.remove_record(record.id)
        if isinstance(record, TemplateSample):
            sketch = build_sketch(record.text)
            return self.add_sample(record, sketch, self.find_template(record.scope, sketch))
        self.vetoes[record.id] = self._sender_vetoes[record.scope, record.sender][record.id] = record
        self._invalidate_states(record)
        displaced = [next(iter(self.vetoes))] if len(self.vetoes) > MAX_VETOES else []
        for id in displaced:
            self.remove_record(id)
        return displaced

    def add_sample(self, record: TemplateSample, sketch: Sketch, template: Template | None) -> list[str]:
        """Like `add_record`, for a new sample for which `find_template` has just returned `template`."""
        if template is None:
            template = Template(record.template, record.scope, record.sender if record.sender in sketch.letters else "")
            self.byte_count += _BYTES_PER_TEMPLATE
        template.has_untested_samples |= len(template.samples) <= PROMOTION_COUNT
        template.samples[record.id], template.features[record.id] = record, sketch.features
        self._owners[record.id] = template
        self.byte_count += _BYTES_PER_CHARACTER * len(record.text)
        evicted = self._evict_sample(template)
        self._update_template(template)
        while self.byte_count > self._max_bytes:
            for sample in list(next(iter(self._singles or self._recurring)).samples.values()):
                evicted.append(sample)
                self.remove_record(sample.id)
        return [sample.id for sample in evicted if not sample.is_reviewed]

    def remove_record(self, id: str) -> None:
        if veto := self.vetoes.pop(id, None):
            del self._sender_vetoes[key := (veto.scope, veto.sender)][id]
            if not self._sender_vetoes[key]:
                del self._sender_vetoes[key]
            self._invalidate_states(veto)
        elif template := self._owners.get(id):
            self._detach_sample(template, id)
            self._update_template(template)

    def remove_expired_samples(self) -> None:
        """Follow the retention of the templates topic."""
        oldest = time.time() - RETENTION_DAYS * 86_400
        for id, template in list(self._owners.items()):
            if (sample := template.samples[id]).at < oldest and not sample.is_reviewed:
                self.remove_record(id)

    def _list_candidates(self, scope: Scope, features: Set[int]) -> list[Template]:
        postings = self._postings.get(scope, {})
        matches = [one for feature in postings.keys() & features if len(one := postings[feature]) < _MAX_POSTINGS]
        counts = Counter(chain.from_iterable(matches))
        return sorted(counts, key=counts.__getitem__, reverse=True)[:_MAX_CANDIDATES]

    def _invalidate_states(self, veto: TemplateVeto) -> None:
        for template in self.list_templates():
            if template.sender == veto.sender:
                template.state = None

    def _evict_sample(self, template: Template) -> list[TemplateSample]:
        """Prefer a sample whose cells others have too. Keep the recent ones, which decide the state."""
        if len(template.samples) <= MAX_SAMPLES:
            return []
        samples = sorted(template.samples.values(), key=lambda sample: sample.at)
        reviewed = [sample for sample in samples if sample.is_reviewed]
        if len(reviewed) > _MAX_REVIEWED_SAMPLES:
            corrections = {veto.case_id for veto in self.iter_vetoes(template)}
            victim = min(reviewed, key=lambda sample: sample.id in corrections)
        else:
            answers = [sample for sample in samples if not sample.is_reviewed]
            redundant = [sample for sample in answers if sample.is_reproduced][: -MAX_SAMPLES // 2]
            victim = (redundant or answers)[0]
        self._detach_sample(template, victim.id)
        return [victim]

    def _detach_sample(self, template: Template, id: str) -> None:
        del self._owners[id], template.features[id]
        self.byte_count -= _BYTES_PER_CHARACTER * len(template.samples.pop(id).text)

    def _update_template(self, template: Template) -> None:
        template.state = template.layout = None
        self._singles.pop(template, None)
        self._recurring.pop(template, None)
        count = len(template.samples)
        if count > 1:
            counts = Counter(chain.from_iterable(template.features.values()))
            core = frozenset(feature for feature, seen in counts.items() if seen >= CORE_SHARE * count)
            self._recurring[template] = None
        elif count:
            [core] = template.features.values()
            self._singles[template] = None
        else:
            core = frozenset()
            self.byte_count -= _BYTES_PER_TEMPLATE
        postings = self._postings.setdefault(template.scope, {})
        for feature in template.core - core:
            if template in (templates := postings.get(feature, [])):
                templates.remove(template)
                if not templates:
                    del postings[feature]
        for feature in core - template.core:
            if len(templates := postings.setdefault(feature, [])) < _MAX_POSTINGS:
                templates.append(template)
        template.core = core
        if not postings:
            del self._postings[template.scope]
