"""The only code that imports kafka-python.

It reaches into the client in three places, to move whole record batches and to put limits on waits. The
client's version is pinned for that reason, and docs/kafka.md lists what to check before raising it.
"""
