import json

import pytest

from strictstream.scoring.features.weights import WEIGHTS, load_weights


@pytest.mark.parametrize(("extra", "error"), [({"lenght": 1.0}, ValueError), ({}, KeyError)])
def test_misspelt_or_missing_weight_is_an_error(tmp_path, extra, error):
    path = tmp_path / "weights.json"
    path.write_text(json.dumps({key: weight for key, weight in WEIGHTS.items() if key != "length"} | extra))
    with pytest.raises(error, match="leng"):
        load_weights(path)
