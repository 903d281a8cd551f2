"""Call a C library whose functions return a status, from a table of their signatures."""

import ctypes
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from gpu_env.system.native import loader


class Options(ctypes.Structure):
    """The 64 bytes of settings that nvCOMP takes by value. Those that are not given are zero."""

    _fields_ = (("values", ctypes.c_int * 16),)


TYPES: Mapping[str, Any] = {
    "p": ctypes.c_void_p,
    "i": ctypes.c_int,  # Enumerations and unsigned too.
    "q": ctypes.c_uint64,  # size_t, int64_t and CUdeviceptr too.
    "d": ctypes.c_double,
    "o": Options,
}


@dataclass(frozen=True)
class Api:
    """The tests hold each Api, and the constants of its module, against NVIDIA's headers."""

    component: str
    stem: str
    """The library's file name, up to `.so`."""
    header: str
    functions: Mapping[str, str]
    """One letter of TYPES for each parameter. Spaces only help the eye."""
    status_name: str | None = None
    """The function that turns a status into text."""
    wrong_arch: tuple[int, ...] = ()
    """The statuses that mean "no code for this GPU"."""
    handles: tuple[str, ...] = ()
    """The pointers that it exports as variables."""


class CallError(Exception):
    """A function returned a status other than success."""

    def __init__(self, text: str, api: Api, status: int) -> None:
        super().__init__(text)
        self.api = api
        self.status = status


class Library:
    """`library.someFunction(...)` calls it, and raises CallError unless it succeeds."""

    def __init__(self, api: Api, path: str) -> None:
        self._api = api
        self._handle = loader.load(path)

    def __getattr__(self, name: str) -> Callable[..., None]:
        types = [TYPES[letter] for letter in self._api.functions[name].replace(" ", "")]
        function = ctypes.CFUNCTYPE(ctypes.c_int, *types)((name, self._handle))

        def call(*arguments: object) -> None:
            if status := function(*arguments):
                raise CallError(f"{name} returned {self._describe(status)}", self._api, status)

        return call

    def create(self, name: str, *arguments: object) -> ctypes.c_void_p:
        """Call a function whose first parameter receives a new handle."""
        handle = ctypes.c_void_p()
        getattr(self, name)(ctypes.byref(handle), *arguments)
        return handle

    def ask(self, name: str, *arguments: object) -> int:
        """Call a function whose last parameter receives a size or a count."""
        answer = ctypes.c_uint64()  # An int fills its low half on every platform that we run on.
        getattr(self, name)(*arguments, ctypes.byref(answer))
        return answer.value

    def handle_named(self, name: str) -> ctypes.c_void_p:
        """One of the Api's `handles`."""
        try:
            return ctypes.c_void_p.in_dll(self._handle, name)
        except ValueError as error:
            raise AttributeError(str(error)) from error  # As for a function that is missing.

    def _describe(self, status: int) -> str:
        if not self._api.status_name:
            return f"status {status}"
        prototype = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_int)
        text = prototype((self._api.status_name, self._handle))(status) or b"unknown"
        return f"status {status} ({text.decode(errors='replace')})"


def scalar(value: float) -> object:
    """An alpha or a beta, which the libraries take by address."""
    return ctypes.byref(ctypes.c_float(value))
