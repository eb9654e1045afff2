"""The two ways in which moving weights fails. Each message ends in a remedy."""


class TransferError(ValueError):
    """The weights do not fit the target, which is left as it was."""


class CheckpointError(ValueError):
    """A file cannot be read as a front end, or cannot be written."""
