"""The asymmetric hidden Markov model: one Bayesian network over the sensors for each hidden mode."""
