import json
from functools import cache

import pytest
from support import ROOT, python


@cache
def results(ranks):
    return json.loads(python(ROOT / "tests/programs/on_any_ranks.py", ranks=ranks).splitlines()[-1])


@pytest.mark.parametrize("ranks", [2, 3, 4])
def test_ranks_agree_and_all_raise_the_same_errors(ranks):
    assert results(ranks)["errors"] == ["InputError", "InputError", "OutOfRangeError", "SolveError"]
    for name in results(1).keys() - {"errors"}:
        assert results(ranks)[name] == pytest.approx(results(1)[name], rel=1e-10 if "explicit" in name else 1e-6), name
