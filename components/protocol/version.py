"""The version of the protocol between operator and agent. An agent reports its own in its status.

1: requests, answers and statuses, as Keelson's first release has them.
2: the status names the version. Each request has its own key and a deadline. A restore can be undone.

A roll talks to the machines of every earlier release before it replaces them. So a later version may add
fields and requests, but never changes or drops one, and both sides ignore the status fields they don't know.
"""

VERSION = 2
UNREPORTED_VERSION = 1
