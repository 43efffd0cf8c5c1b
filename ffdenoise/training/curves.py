"""A run's curves and pictures, for TensorBoard."""

import socket
import time
from pathlib import Path
from typing import Any

import numpy as np
from tensorboardX import summary
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.record_writer import RecordWriter

FLUSH_SECONDS = 10


class Curves:
    """SummaryWriter writes in a thread, which a full disk ends; the run then waits for ever on that thread's queue."""

    def __init__(self, folder: Path, first_step: int) -> None:
        name = f"events.out.tfevents.{time.time():.6f}.{socket.gethostname()}"
        self._records, self._flushed_at = RecordWriter(str(folder.resolve() / name)), time.monotonic()
        self._write(file_version="brain.Event:2")
        # This hides what a stopped run logged after its last checkpoint.
        self._write(step=first_step, session_log=SessionLog(status=SessionLog.START))

    def _write(self, **fields: Any) -> None:
        self._records.write(Event(wall_time=time.time(), **fields).SerializeToString())
        if time.monotonic() - self._flushed_at > FLUSH_SECONDS:
            self._records.flush()
            self._flushed_at = time.monotonic()

    def add_scalar(self, name: str, value: float, step: int) -> None:
        self._write(step=step, summary=summary.scalar(name, value))

    def add_image(self, name: str, image: np.ndarray, step: int) -> None:
        self._write(step=step, summary=summary.image(name, image, dataformats="HWC"))

    def close(self) -> None:
        self._records.close()
