"""docs/architecture.md matches the package tree."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "service/strictstream"
DOCUMENTED_PATHS = set(re.findall(r"`([\w/]+(?:/|\.py))`", (ROOT / "docs/architecture.md").read_text()))


def test_every_top_level_module_is_documented():
    modules = {path.name + "/" * path.is_dir() for path in PACKAGE.glob("[a-z]*") if path.suffix != ".typed"}
    assert modules - DOCUMENTED_PATHS == set()


def test_every_documented_path_exists():
    assert [path for path in DOCUMENTED_PATHS if not ((PACKAGE / path).exists() or (ROOT / path).exists())] == []
