"""Made-up cases whose documents tell the scripted server what to answer."""

import json


def build_case(id, total=12.5, *, answer=None, score=1.0, labelled=True):
    """The document holds both 12.5 and 20, so either passes grounding."""
    reply = json.dumps({"shop": "Fern & Finch", "total": total} if answer is None else answer)
    text = f"Fern & Finch\nNote {id}\nTotal 12.50\nCash 20.00\nscore={score}\n@@reply {reply}@@"
    return {"id": id, "text": text} | ({"expected": {"shop": "FERN  FINCH", "total": "12.50"}} if labelled else {})


def build_scored_cases(limit, count=100):
    """Scores spread evenly from 0 to 1; the answers that score below `limit` are wrong."""
    scores = [(index + 1) / count for index in range(count)]
    return [build_case(f"n{index}", 12.5 if score >= limit else 20, score=score) for index, score in enumerate(scores)]
