"""Gives a program a terminal to print to, since C and other runtimes hold back what they print to a pipe or a file."""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import struct
import termios
import threading
import tty

ROWS, COLUMNS = 50, 500


class Terminal:
    def __init__(self, output: int) -> None:
        self.output = output
        self.reader, self.writer = os.openpty()
        self.path = os.ttyname(self.writer)
        self.lock = threading.Lock()
        tty.setraw(self.writer)
        fcntl.ioctl(self.writer, termios.TIOCSWINSZ, struct.pack("HHHH", ROWS, COLUMNS, 0, 0))
        os.set_blocking(self.reader, False)

    def keep_copying(self) -> None:
        def copy() -> None:
            while select.select([self.reader], [], []):
                self.catch_up()

        threading.Thread(target=copy, daemon=True).start()

    def catch_up(self) -> None:
        """Afterwards the output file holds all that has been printed."""
        with self.lock, contextlib.suppress(BlockingIOError):
            while chunk := os.read(self.reader, 1 << 16):
                os.write(self.output, chunk)
