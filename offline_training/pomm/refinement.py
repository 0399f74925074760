"""The last step of fitting phases: maximise the likelihood of the forecasts themselves."""

import numpy as np
from scipy.optimize import minimize

from modewatch.models.records import Floats
from modewatch.offline_training.pomm.phit import Evidence, PommDraft, PommFit, normalised


def refine(fit: PommFit, evidence: Evidence, iterations: int) -> PommDraft:
    """L-BFGS on the logarithms of the probabilities, for evidence that is conditional and so beyond EM."""
    draft, split = fit.draft, fit.draft.moves.size
    # A logarithm's curvature is about its count, so these units make the problem nearly round.
    units = 1 / np.sqrt(np.append(fit.expectation.moves, fit.expectation.entries) + 0.3)

    def shifted(point: Floats) -> PommDraft:
        factors = np.exp(np.clip(point * units, -30, 30))
        moves = draft.moves * factors[:split].reshape(draft.moves.shape)
        entries = draft.entries * factors[split:].reshape(draft.entries.shape)
        return PommDraft(draft.letters, normalised(moves), normalised(entries))

    def loss(point: Floats) -> tuple[float, Floats]:
        trial = shifted(point)
        log_likelihood, moves, entries = evidence.expect(trial)
        by_moves = moves - trial.moves * moves.sum(axis=(1, 2), keepdims=True)
        by_entries = entries - trial.entries * entries.sum(axis=1, keepdims=True)
        return -log_likelihood, -np.append(by_moves, by_entries) * units

    found = minimize(loss, np.zeros(len(units)), jac=True, method="L-BFGS-B", options={"maxfun": iterations})
    return shifted(found.x)
