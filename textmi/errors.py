"""The failures that a user can mend. The command line prints each as one message."""


class TextmiError(Exception):
    """Bad input or usage. The message names the cause and the remedy."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped the work, after it had been saved."""
