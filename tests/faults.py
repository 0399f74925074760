"""A seeded run of crashes, rebalances, a frozen replica and broker restarts while events flow."""

import random
import signal
import threading
import time
from collections import Counter
from contextlib import ExitStack

from modewatch.cli.service_options import read_history
from modewatch.models.model_file import load_model
from modewatch.service.messages.history import History
from modewatch.service.settings import KafkaSettings
from modewatch.service.streaming.publishing import publish

SESSION_SECONDS = 3


class FaultRun:
    """Each fault strikes while its own share of the log is flowing, so none is wasted on an idle service."""

    def __init__(self, topics, model, log, seed):
        self._topics, self._model, self._random = topics, model, random.Random(seed)
        self._layout = load_model(model).layout
        self._history = read_history([log], self._layout, []).in_order_of_time()
        self._replicas = []
        self._cleanup = ExitStack()
        self.done = Counter()

    def run(self, kills, broker_restarts):
        """Replicas go 1, 3, 2. Returns once the service has consumed the whole log."""
        crashes = [self._kill] * kills + [self._restart_broker] * broker_restarts
        self._random.shuffle(crashes)
        third = len(crashes) // 3
        faults = [*crashes[:third], self._grow, self._freeze, *crashes[third : 2 * third], self._shrink]
        faults += crashes[2 * third :]
        events = self._history.events
        share = -(-len(events.time) // len(faults))
        with self._cleanup:
            self._replicas.append(self._start())
            for number, fault in enumerate(faults):
                for replica in self._replicas:
                    replica.ready()
                self._strike(fault, events.take(slice(number * share, (number + 1) * share)))
            self._topics.caught_up(self._replicas[0])
            assert [replica.ready().stop() for replica in self._replicas] == [0, 0]

    def _strike(self, fault, events):
        topics, failures = self._topics, []
        settings = KafkaSettings(
            bootstrap_servers=topics.broker.address, topic_prefix=topics.prefix, rate=len(events.time) / 1.5
        )

        def flow():
            try:
                publish(History(self._history.machines, events), self._layout, settings)
            except Exception as error:
                failures.append(error)

        before = topics.offsets("events")
        flowing = threading.Thread(target=flow)
        flowing.start()
        self._replicas[0].until(lambda: failures or topics.offsets("events") != before)
        time.sleep(self._random.uniform(0.0, 1.0))
        fault()
        flowing.join()
        assert not failures, failures
        self.done[fault.__name__.strip("_")] += 1

    def _start(self):
        # With no pause between transactions, most faults fall inside one.
        options = ("--session-timeout", SESSION_SECONDS, "--commit-interval", 0)
        return self._cleanup.enter_context(self._topics.serve(self._model, *options))

    def _kill(self):
        victim = self._random.randrange(len(self._replicas))
        self._replicas[victim].kill()
        self._replicas[victim] = self._start()

    def _grow(self):
        self._replicas += [self._start(), self._start()]

    def _shrink(self):
        assert self._replicas.pop().stop() == 0

    def _freeze(self):
        """Until the others hold all its partitions and have gone on."""
        frozen, *others = self._replicas
        frozen.process.send_signal(signal.SIGSTOP)
        others[0].until(
            lambda: sum(other.total("partition_info") for other in others) == self._topics.partitions
        )
        self._topics.caught_up(others[0])
        frozen.process.send_signal(signal.SIGCONT)

    def _restart_broker(self):
        self._topics.broker.kill()
        self._topics.broker.start()
