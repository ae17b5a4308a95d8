"""The failure that the commands report without a traceback."""


class ReviewError(Exception):
    pass
