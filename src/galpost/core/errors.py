"""The two ways in which work can go wrong.

A message names a setting by its Python keyword, in backticks: `overwrite=True`, `bands=['i']`, `psf_file`.
The command respells it as the option.
"""


class RequestError(ValueError):
    """The request as a whole cannot be carried out. The message names the cause and the remedy."""


class RowError(ValueError):
    """One galaxy cannot be measured. Its row gets `flag` and this message, and the run goes on."""

    def __init__(self, message: str, flag: str = "unreadable") -> None:
        super().__init__(message)
        self.flag = flag


def needs_extra(what: str) -> RequestError:
    return RequestError(f"{what} needs PyTorch. Install it with: pip install 'galpost[train]'")
