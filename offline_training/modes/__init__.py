"""Learning the modes: structural EM, and the choice of how many modes there are."""
