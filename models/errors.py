"""The error that users can mend."""


class InputError(ValueError):
    """Bad input or settings. The message names the file, row or field, and the mend."""
