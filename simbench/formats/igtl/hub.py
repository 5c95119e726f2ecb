"""A server for several peers at once. Each has its own queue, so a slow one delays no other."""

import selectors
import socket

from simbench.formats.igtl.link import PORT, Link, Options, listen
from simbench.formats.igtl.message import Message
from simbench.formats.wire import LOOPBACK, Address, resolve_peer

MOST_PEERS = 32
_DEFAULTS = Options()


class Peer(Link):
    """One accepted connection. Once lost it stays lost."""

    def __init__(self, connection: socket.socket, options: Options) -> None:
        super().__init__(options)
        self._adopt(connection)

    def _find_peer(self, ready: bool) -> None:
        pass


class Hub:
    """It has no thread: `poll` accepts, reads, and sends what the peers have queued."""

    def __init__(
        self,
        port: int = PORT,
        *,
        bind_host: str = LOOPBACK,
        allowed_host: str | None = None,
        options: Options = _DEFAULTS,
    ) -> None:
        self._allowed = None if allowed_host is None else resolve_peer(allowed_host)[0]
        self._listener, self._options = listen(bind_host, port), options
        self.address: Address = self._listener.getsockname()
        self.peers: list[Peer] = []
        self.refused = 0
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)

    def fileno(self) -> int:
        """Readable when `poll` has work."""
        return self._selector.fileno()

    def poll(self) -> list[tuple[Peer, Message]]:
        """What has arrived, without waiting. A peer that has gone leaves `peers`."""
        arrived: list[tuple[Peer, Message]] = []
        for key, _ in self._selector.select(0):
            if (peer := key.data) is None:
                self._accept()
                continue
            arrived += [(peer, message) for message in peer.poll()]
            if not peer.connected:
                self._selector.unregister(peer)
                self.peers.remove(peer)
                peer.close()
        return arrived

    def close(self) -> None:
        self._listener.close()
        self._selector.close()
        while self.peers:
            self.peers.pop().close()

    def _accept(self) -> None:
        try:
            connection, (host, _) = self._listener.accept()
        except OSError:
            return
        if len(self.peers) >= MOST_PEERS or self._allowed not in (None, host):
            self.refused += 1
            connection.close()
            return
        self.peers.append(peer := Peer(connection, self._options))
        self._selector.register(peer, selectors.EVENT_READ, peer)
