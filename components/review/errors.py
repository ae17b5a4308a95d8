"""Defines the error that the review commands report without a traceback."""


class ReviewError(Exception):
    """A problem with the input, git or GitHub. Its message is written for the user."""
