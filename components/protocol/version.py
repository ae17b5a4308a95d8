"""The version of the protocol between operator and agent. An agent reports its own in its status.

1: requests, answers and statuses, as Keelson's first release has them.
2: the status names the version. Each request has its own key and a deadline. A restore can be undone.
3: a machine can be changed in place, and its status has its files. Workers take that request too.
4: keys can be rotated, and a status says which the machine holds. Every worker takes requests. Logs.

A roll talks to the machines of every earlier release before it replaces them. So a later version may add
fields and requests, but never changes or drops one, and both sides ignore the status fields they don't know.
"""

VERSION = 4
ROTATING_VERSION = 4
UNREPORTED_VERSION = 1
