"""The lines of the table, from pooled rows. Each is a figure's name and the draws of those who have it."""

import numpy as np

from modewatch.offline_training.evaluation.accuracy import calibration, covers, interval_score
from modewatch.offline_training.evaluation.censoring import HorizonOutcome
from modewatch.offline_training.evaluation.resampling import Figure, Resampler, choose_clusters

HEADER = ("Set", "Figure", "modewatch", "Age alone", "Difference", "Boosted trees", "Difference")


class Figures:
    """Times are divided by `unit`. Every difference is modewatch less the rival, paired by resample."""

    def __init__(self, rows, unit=1.0):
        self.rows, self.unit = rows, unit
        self.resampler = Resampler(choose_clusters(rows["machine"], rows["life"])[0])

    def rmse(self, name, column, cap=np.inf, chosen=1.0, trees=True):
        withheld = np.isnan(self.rows[column]).mean()
        name += f" (null for {withheld:.1%} of rows)" if withheld else ""
        return line(name, *self.errors(column, cap, chosen, trees))

    def errors(self, column, cap=np.inf, chosen=1.0, trees=True):
        """The draws of the RMSE of modewatch, of age alone and of the trees."""
        truth, weights = np.minimum(self.rows["truth"], cap), self.rows["weight"] * chosen
        rivals = [column, f"age_{column}", *(["trees"] if trees else [])]
        return [
            self.resampler.mean((self.rows[rival] - truth) ** 2, weights) ** 0.5 / self.unit
            for rival in rivals
        ]

    def crps(self, name):
        return line(
            name, *(self.resampler.mean(self.rows[side]) / self.unit for side in ("crps", "age_crps"))
        )

    def coverage(self, name, chosen=1.0):
        """A withheld upper end counts as a miss, so that withholding cannot help."""
        shares = [np.nan_to_num(covers(*self._interval(prefix))) for prefix in ("", "age_")]
        return line(
            name, *(100 * self.resampler.mean(share, self.rows["weight"] * chosen) for share in shares)
        )

    def interval_scores(self, near, unit_name):
        weights = self.rows["weight"] * (self.rows["truth"] <= near)
        own, age = (
            self.resampler.mean(interval_score(*self._interval(side)), weights) for side in ("", "age_")
        )
        where = (
            f"within {near / self.unit:g} {unit_name} of the event" if near < np.inf else f"in {unit_name}"
        )
        name = f"interval score {where}"
        return [
            line(name, own / self.unit, age / self.unit),
            line("the same, as a share of age's", own / age),
        ]

    def auc(self, name):
        rivals = [rival for rival in ("risk", "age_risk", "trees") if rival in self.rows]
        happened, known = self.rows["happened"], self.rows["known"] > 0
        return line(name, *(self.resampler.auc(self.rows[rival], happened, known) for rival in rivals))

    def brier(self, name):
        rivals = [rival for rival in ("risk", "age_risk", "trees") if rival in self.rows]
        happened, known = self.rows["happened"], self.rows["known"] > 0
        return line(
            name, *(self.resampler.mean((self.rows[rival] - happened) ** 2, 1.0 * known) for rival in rivals)
        )

    def calibration(self):
        outcome = HorizonOutcome(self.rows["happened"], self.rows["known"])
        observed = self.resampler.mean(outcome.happened * 1.0, outcome.weight)
        ratios = (
            observed / self.resampler.mean(self.rows[side], outcome.weight) for side in ("risk", "age_risk")
        )
        lines = [line("events seen / events forecast", *ratios)]
        for found in calibration(self.resampler, self.rows["risk"], outcome):
            name = f"share seen at risks of {found.start:g} to {found.stop:g} (mean {found.forecast:.3g})"
            lines.append([name, _cell(found.observed)])
        return lines

    def _interval(self, prefix):
        return self.rows[f"{prefix}p05"], self.rows[f"{prefix}p95"], self.rows["truth"]


def line(name, own, *rivals):
    draws = [own, *(part for rival in rivals for part in (rival, own - rival))]
    return [name, *(_cell(Figure.of(part)) for part in draws)]


def _cell(figure):
    if figure.value is None:
        return "null"
    digits = 2 if max(abs(figure.value), abs(figure.low or 0), abs(figure.high or 0)) >= 1.5 else 3
    interval = "" if figure.low is None else f" ({figure.low:.{digits}f} to {figure.high:.{digits}f})"
    return f"{figure.value:.{digits}f}{interval}"
