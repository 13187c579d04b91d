import fcntl
import os
import struct
import subprocess
import termios

from relays import flush_terminals_of


def test_a_flush_delivers_all_that_was_printed_to_a_launchers_terminal():
    reader, writer = os.openpty()
    launcher = subprocess.Popen(["cat"], stdin=subprocess.PIPE, pass_fds=[reader])
    try:
        for _ in range(500):
            os.write(writer, b"x")
            flush_terminals_of([launcher.pid])
            # This asks for what has arrived. A read would itself wait for the rest.
            assert struct.unpack("i", fcntl.ioctl(reader, termios.FIONREAD, bytes(4))) == (1,)
            # As a launcher does, before it sleeps again.
            os.read(reader, 1)
    finally:
        launcher.communicate()
        os.close(reader)
        os.close(writer)
