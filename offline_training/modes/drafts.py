"""A model while it is being learned: packed, and in standard units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from modewatch.models.hmm import graphs
from modewatch.models.hmm.model import Hmm
from modewatch.models.hmm.packing import RATE, SPREAD, Packed, lay_out, pack, unpack
from modewatch.models.records import Floats
from modewatch.offline_training.modes.networks.units import Units

LEAST_OUTLIER_RATE = 1e-4


@dataclass(frozen=True)
class Draft:
    structures: tuple[graphs.Structure, ...]
    packed: Packed
    starts: Floats
    """(2, K) the mode at the start of a sequence, and at the start of a slice cut from the middle of one."""
    transition: Floats

    @classmethod
    def plain(cls, units: Units, numbers: Sequence[Floats], outliers: bool) -> Self:
        """Modes with no arcs, any of which follows any other."""
        structures = (((),) * len(units.levels),) * len(numbers)
        packed = lay_out(units.levels, structures, _first_outliers(units, outliers), units.scored)._replace(
            numbers=np.array(numbers)
        )
        even = np.full((len(numbers) + 2, len(numbers)), 1 / len(numbers))
        return cls(structures, packed, even[:2], even[2:])

    @classmethod
    def of(cls, hmm: Hmm, units: Units, outliers: bool) -> Self:
        packed = pack(units.to_standard(hmm))._replace(outliers=_first_outliers(units, outliers))
        starts = np.array([hmm.start, np.full(hmm.modes, 1 / hmm.modes)])
        return cls(tuple(network.structure for network in hmm.networks), packed, starts, hmm.transition)

    @property
    def modes(self) -> int:
        return len(self.structures)

    @property
    def levels(self) -> graphs.Levels:
        return tuple(self.packed.levels.tolist())

    @property
    def network_parameters(self) -> list[int]:
        """Those that the likelihood of complete rows depends on, which the lags' own nodes are not."""
        levels, scored = self.levels, self.packed.scored
        return [graphs.network_parameters(levels, structure[:scored]) for structure in self.structures]

    def finished(self, units: Units) -> Hmm:
        return units.from_standard(
            unpack(self.packed, self.structures, self.starts[0], self.transition, units.lags)
        )

    def take(self, modes: Sequence[int]) -> Self:
        """These modes in this order. One named twice shares its probability between the copies."""
        which = list(modes)
        rows = np.concatenate([self.starts, self.transition[which]])[:, which] / np.bincount(which)[which]
        rows += 1e-12
        rows /= rows.sum(axis=1, keepdims=True)
        networks = [(self.structures[mode], self.packed.numbers[mode]) for mode in which]
        return replace(self.with_networks(networks), starts=rows[:2], transition=rows[2:])

    def with_networks(self, networks: Sequence[tuple[graphs.Structure, Floats]]) -> Self:
        structures = tuple(structure for structure, _ in networks)
        packed = lay_out(self.levels, structures, self.packed.outliers, self.packed.scored)
        for row, (_, numbers) in zip(packed.numbers, networks, strict=True):
            row[: len(numbers)] = numbers[: len(row)]
        return replace(self, structures=structures, packed=packed)

    @property
    def networks(self) -> list[tuple[graphs.Structure, Floats]]:
        return list(zip(self.structures, self.packed.numbers, strict=True))


def _first_outliers(units: Units, wanted: bool) -> Floats:
    outliers = np.zeros((3, len(units.levels)))
    outliers[RATE, : units.scored] = wanted * min(LEAST_OUTLIER_RATE, 0.1 / units.scored)
    outliers[SPREAD] = 1
    return outliers
