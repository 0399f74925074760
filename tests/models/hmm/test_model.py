"""The model record: what it counts, and the damage that it refuses."""

import numpy as np
import pytest
from pydantic import ValidationError

from modewatch.models.hmm.model import Hmm
from modewatch.models.hmm.sampling import random_hmm

TABLE = {"parents": [], "probabilities": [[0.5, 0.5]]}
ROOT = {"parents": [], "intercept": [0], "weights": [[]], "deviation": [1]}
CHILD = {"parents": [0, 1], "intercept": [0, 1], "weights": [[1], [2]], "deviation": [1, 1]}
OUTLIERS = {"rate": [0.1] * 3, "centre": [0] * 3, "spread": [1] * 3}


def written(*nodes, **changes):
    networks = [{"nodes": nodes or (TABLE, ROOT, CHILD)}]
    return {"levels": [2, 0, 0], "start": [1], "transition": [[1]], "networks": networks, **changes}


def test_a_mixed_network_counts_its_arcs_and_parameters():
    hmm = Hmm.model_validate(written(outliers=OUTLIERS))
    assert hmm.networks[0].arcs == [(0, 2), (1, 2)]
    assert hmm.parameters == hmm.emission_parameters == 1 + 2 + 2 * 3


def test_parameters_are_counted_as_in_the_papers_table():
    independent = random_hmm((2, 2, 2), 8, np.random.default_rng(0), degree=0)
    assert independent.parameters == 87


def test_a_model_survives_json():
    text = random_hmm((2, 0, 3, 0, 0), 3, np.random.default_rng(0)).model_dump_json()
    assert Hmm.model_validate_json(text).model_dump_json() == text


@pytest.mark.parametrize(
    ("damaged", "problem"),
    [
        (written(networks=[]), "one start per mode"),
        (written(start=[0.5, 0.5]), "one start per mode"),
        (written(transition=[1]), "one transition per pair"),
        (written(TABLE, ROOT), "one node per variable"),
        (written(levels=[3, 0, 0]), "table does not match"),
        (written(ROOT, ROOT, CHILD), "must be continuous"),
        (written(TABLE, TABLE, CHILD), "must be categorical"),
        (written({**TABLE, "parents": [1]}, ROOT, CHILD), "must be categorical"),
        (written(TABLE, ROOT, {**CHILD, "parents": [1, 0]}), "ascending"),
        (written(TABLE, ROOT, {**CHILD, "parents": [0, 3]}), "not a variable"),
        (written(TABLE, ROOT, {**CHILD, "weights": [[1]]}), "regression does not match"),
        (written(TABLE, ROOT, {**CHILD, "deviation": [1, 0]}), "must be positive"),
        (written(TABLE, {**ROOT, "parents": [2], "weights": [[1]]}, CHILD), "cycle"),
        (written(TABLE, {**ROOT, "parents": [1], "weights": [[1]]}, CHILD), "cycle"),
        (written(outliers={**OUTLIERS, "spread": [1]}), "one outlier law"),
        (written(outliers={**OUTLIERS, "spread": [1, 0, 1]}), "must be positive"),
        (written(outliers={**OUTLIERS, "rate": [0.6] * 3}), "less than 1"),
    ],
)
def test_a_damaged_model_is_refused_before_any_kernel_reads_it(damaged, problem):
    with pytest.raises(ValidationError, match=problem):
        Hmm.model_validate(damaged)


def test_a_network_whose_missing_values_would_take_for_ever_is_refused():
    children = [{**CHILD, "parents": [parent], "weights": [[], []]} for parent in range(17)]
    with pytest.raises(ValidationError, match="too dense"):
        Hmm.model_validate(written(*[TABLE] * 17, *children, levels=[2] * 17 + [0] * 17))
