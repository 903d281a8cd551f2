"""A stretch of bytes as the file that `zipfile` and the decompressors want."""

import io
from collections.abc import Callable


class ByteRangeFile(io.RawIOBase):
    def __init__(self, read_at: Callable[[int, int], bytes], start: int, size: int) -> None:
        self._read_at, self._start, self._size = read_at, start, size
        self._position = 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("seek before the start")
        self._position = position
        return position

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def read(self, count: int = -1) -> bytes:
        left = max(self._size - self._position, 0)
        data = self._read_at(self._start + self._position, left if count < 0 else min(count, left))
        self._position += len(data)
        return data
