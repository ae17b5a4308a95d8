"""Runs threads one at a time on a simulated clock: whichever would wake first goes next."""

import heapq
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from typing import Self

from .fake_aws import Meter


class Turns:
    """Stands in for a pool of threads. While they run, it takes over the meter's sleep."""

    def __init__(self, meter: Meter) -> None:
        self._meter, self._order = meter, count()
        self._sleeping: list[tuple[float, int, threading.Event]] = []

    def __enter__(self) -> Self:
        self._meter.turns = self._sleep
        return self

    def __exit__(self, *_error: object) -> None:
        self._meter.turns = None

    def map(self, work: Callable[[int], None], items: Iterable[int]) -> list[None]:
        def in_turn(item: int, turn: threading.Event) -> None:
            turn.wait()
            try:
                work(item)
            finally:
                self._wake_next()

        listed = list(items)
        turns = [self._enqueue(0) for _ in listed]
        with ThreadPoolExecutor(len(listed)) as pool:
            results = pool.map(in_turn, listed, turns)
            self._wake_next()
            return list(results)

    def _enqueue(self, seconds: float) -> threading.Event:
        turn = threading.Event()
        heapq.heappush(self._sleeping, (self._meter.now + seconds, next(self._order), turn))
        return turn

    def _sleep(self, seconds: float) -> None:
        turn = self._enqueue(seconds)
        self._wake_next()
        turn.wait()

    def _wake_next(self) -> None:
        if self._sleeping:
            when, _, turn = heapq.heappop(self._sleeping)
            self._meter.advance(when - self._meter.now)
            turn.set()
