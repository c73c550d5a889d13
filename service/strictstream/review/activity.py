"""Who settled what and when, from the ledger."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from strictstream.review.index import ReviewIndex

ACTIONS = ("resolve", "replay", "discard", "correct", "retract", "reopen")
_BY_REVIEWER = "action NOT IN ('backfill', 'move')"
_DAY = "date(at, 'unixepoch')"


@dataclass(frozen=True, slots=True)
class DailyCount:
    day: str  # In UTC.
    by: str
    counts: Counter[str]  # By action.


@dataclass(frozen=True, slots=True)
class Settlement:
    at: float
    by: str
    action: str
    document: str
    result: str


def count_settlements(index: ReviewIndex, since: float) -> list[DailyCount]:
    """List the newest day first."""
    counts = defaultdict[tuple[str, str], Counter[str]](Counter)
    sql = f"""SELECT {_DAY}, by, action, count(*) FROM settled
        WHERE at >= ? AND {_BY_REVIEWER} GROUP BY 1, 2, 3 ORDER BY 1 DESC, 2"""
    for day, by, action, count in index.fetch_rows(sql, [since]):
        counts[day, by][action] = count
    return [DailyCount(day, by, counter) for (day, by), counter in counts.items()]


def list_settlements(index: ReviewIndex, since: float, by: str | None, day: str | None, limit: int) -> list[Settlement]:
    """List the newest first."""
    rows = index.fetch_rows(
        f"""SELECT at, by, action, document, result FROM settled
        WHERE at >= ? AND {_BY_REVIEWER} AND by = coalesce(?, by) AND {_DAY} = coalesce(?, {_DAY})
        ORDER BY at DESC LIMIT ?""",
        [since, by, day, limit],
    )
    return [Settlement(*row) for row in rows]
