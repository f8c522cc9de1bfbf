"""Reading on a second thread while the caller works."""

from collections import deque
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Chunk = TypeVar("Chunk")


def read_ahead(chunks: Generator[Chunk, None, None], count: int = 4) -> Generator[Chunk, None, None]:
    """The same chunks, and the same error at the same place. The thread ends when the iterator does."""
    reader = ThreadPoolExecutor(1, "spikemot-reader")
    try:
        coming = deque(reader.submit(next, chunks, None) for _ in range(count))
        while (events := coming.popleft().result()) is not None:
            coming.append(reader.submit(next, chunks, None))
            yield events
    finally:
        reader.shutdown(cancel_futures=True)
        chunks.close()
