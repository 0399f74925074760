"""The only code that imports kafka-python.

It reaches into the client, to move whole record batches, to put limits on waits and to work around faults.
The client's version is pinned for that reason, and docs/kafka.md lists what to check before raising it.
"""
