"""Match labelled rows to predicted rows, regardless of order, maximizing the number of equal cells."""

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from math import inf

Cells = frozenset[Hashable]


def match_rows(labelled: Sequence[Cells], predicted: Sequence[Cells]) -> dict[int, int]:
    """Map labelled row indexes to predicted row indexes. Only the longer side has unmatched rows."""
    unmatched: defaultdict[Cells, deque[int]] = defaultdict(deque)
    for index, cells in enumerate(predicted):
        unmatched[cells].append(index)
    pairs = {index: unmatched[cells].popleft() for index, cells in enumerate(labelled) if unmatched.get(cells)}
    left = [index for index in range(len(labelled)) if index not in pairs]
    right = sorted(index for indexes in unmatched.values() for index in indexes)
    if len(left) <= len(right):
        costs = [[-len(labelled[a] & predicted[b]) for b in right] for a in left]
        return pairs | {left[row]: right[column] for row, column in _find_min_assignment(costs)}
    costs = [[-len(labelled[a] & predicted[b]) for a in left] for b in right]
    return pairs | {left[column]: right[row] for row, column in _find_min_assignment(costs)}


def _find_min_assignment(costs: list[list[int]]) -> list[tuple[int, int]]:
    """Solve the assignment problem by the Hungarian method. `costs` has no more rows than columns."""
    if not costs:
        return []
    width = len(costs[0])
    row_potential, column_potential = [0.0] * len(costs), [0.0] * (width + 1)
    owner = [-1] * (width + 1)  # The last column is a sentinel, where each augmenting path starts.
    for new in range(len(costs)):
        owner[column := width] = new
        slack, previous, visited, unvisited = [inf] * width, [width] * width, [], set(range(width))
        while (row := owner[column]) >= 0:
            visited.append(column)
            for other in unvisited:
                if (cost := costs[row][other] - row_potential[row] - column_potential[other]) < slack[other]:
                    slack[other], previous[other] = cost, column
            # On ties prefer a free column, which ends the search early for lists of identical rows.
            column = min(unvisited, key=lambda other: (slack[other], owner[other] >= 0, other))
            step = slack[column]
            for other in visited:
                row_potential[owner[other]] += step
                column_potential[other] -= step
            unvisited.remove(column)
            for other in unvisited:
                slack[other] -= step
        while column != width:
            owner[column] = owner[previous[column]]
            column = previous[column]
    return [(row, column) for column, row in enumerate(owner[:width]) if row >= 0]
