"""The mathematics and the model file. Nothing here reads a log or touches the network."""
