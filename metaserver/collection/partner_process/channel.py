"""Calls between two processes, in both directions and several at once."""

from __future__ import annotations

import asyncio
import itertools
import pickle
from collections.abc import Callable, Mapping
from contextlib import suppress
from inspect import isawaitable
from typing import Any

LENGTH_BYTES = 8


class Channel:
    """`functions` are what the other side may call. Their arguments, results and errors must pickle."""

    def __init__(
        self,
        streams: tuple[asyncio.StreamReader, asyncio.StreamWriter],
        functions: Mapping[str, Callable[..., Any]],
    ) -> None:
        (self._reader, self._writer), self._functions = streams, functions
        self._numbers = itertools.count()
        self._asked: dict[int, asyncio.Future[Any]] = {}
        self._running: dict[int, asyncio.Task[None]] = {}

    async def call(self, name: str, *arguments: Any) -> Any:
        """Cancelling it cancels the function. It raises ConnectionError if the other side has gone."""
        if self._writer.is_closing():
            raise ConnectionError
        number = next(self._numbers)
        self._send("call", number, (name, arguments))
        self._asked[number] = asyncio.get_running_loop().create_future()
        try:
            return await self._asked[number]
        except asyncio.CancelledError:
            self._send("cancel", number, None)
            raise
        finally:
            del self._asked[number]

    def tell(self, name: str, *arguments: Any) -> None:
        """Call a plain function, and wait for nothing."""
        self._send("tell", 0, (name, arguments))

    async def serve(self) -> None:
        """Until the other side has gone."""
        try:
            with suppress(asyncio.IncompleteReadError, ConnectionError):
                while True:
                    length = int.from_bytes(await self._reader.readexactly(LENGTH_BYTES))
                    self._take(*pickle.loads(await self._reader.readexactly(length)))
        finally:
            self._writer.close()
            for answer in self._asked.values():
                if not answer.done():
                    answer.set_exception(ConnectionError())

    def _send(self, kind: str, number: int, value: Any) -> None:
        message = pickle.dumps((kind, number, value))
        if not self._writer.is_closing():
            self._writer.write(len(message).to_bytes(LENGTH_BYTES) + message)

    def _take(self, kind: str, number: int, value: Any) -> None:
        if kind == "tell":
            self._functions[value[0]](*value[1])
        elif kind == "call":
            task = self._running[number] = asyncio.create_task(self._answer(number, *value))
            task.add_done_callback(lambda _: self._running.pop(number))
        elif kind == "cancel" and number in self._running:
            self._running[number].cancel()
        elif kind != "cancel" and (answer := self._asked.get(number)) and not answer.done():
            (answer.set_result if kind == "result" else answer.set_exception)(value)

    async def _answer(self, number: int, name: str, arguments: tuple[Any, ...]) -> None:
        try:
            result = self._functions[name](*arguments)
            self._send("result", number, await result if isawaitable(result) else result)
        except Exception as error:
            self._send("error", number, error)
