"""The stages that events go through, each with its record in the model file and its blocks of state."""
