"""The errors that the commands show as one line, with no traceback."""


class InputError(ValueError):
    """The data, an option or a file cannot be used. The message names the cause."""


class TrainingError(RuntimeError):
    """Training cannot go on. The message names the term or the step at fault."""


class OutOfMemoryError(TrainingError):
    """An allocation failed. The message names the option to lower."""
