"""Learning partially observable Markov models from first passage times (Callut and Dupont, 2007)."""
