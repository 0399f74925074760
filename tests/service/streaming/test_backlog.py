from modewatch.service.messages.envelopes import Messages
from modewatch.service.streaming.backlog import Backlog


def test_transactions_grow_and_shrink_with_their_machines_when_keys_tell_nothing():
    backlog, sizes = Backlog(8), []
    backlog.add([Messages(0, range(1000), [None] * 1000, [b""] * 1000)])
    for few_machines in [True] * 6 + [False] * 10:
        sizes.append(len(backlog.take({0: 1000})[0][0].offsets))
        backlog.learn(sizes[-1], 1 if few_machines else sizes[-1], 8)
    assert (sizes[0], max(sizes), sizes[-1]) == (8, 64, 16)


def test_a_full_batch_commits_only_the_offsets_that_it_holds():
    backlog, keys = Backlog(8), [b"%d" % number for number in range(12)]
    backlog.add([Messages(0, range(12), keys, keys), Messages(1, [40], [b"x"], [None])])
    positions = {0: 13, 1: 41, 2: 7}
    (first,), offsets = backlog.take(positions)
    assert (first.offsets, offsets) == (list(range(8)), {0: 8, 1: 40, 2: 7})
    batch, offsets = backlog.take(positions)
    assert ([messages.offsets for messages in batch], offsets) == ([[8, 9, 10, 11], [40]], positions)
