"""Prints results as Markdown tables, a row at a time."""


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_heading(*headings: str) -> None:
    print()
    print_row(*headings)
    print(f"{'|---' * len(headings)}|", flush=True)
