"""Errors whose messages are written for the user: what happened, where, and what to do."""


class DataprepError(Exception):
    """The root of every error that is reported without a traceback."""


class RecipeError(DataprepError):
    """The recipe or the call is wrong, and the user has to edit it."""
