"""A private PyBullet simulation that prints nothing."""

import contextlib
import ctypes
import functools
import importlib
import os
import sys
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from simbench.api.errors import InputError, require_extra


@contextlib.contextmanager
def _silence() -> Iterator[None]:
    """PyBullet prints from C, so the descriptors are redirected and C's buffers flushed."""
    libc = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
    libc.fflush(None)
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    try:
        with Path(os.devnull).open("wb") as sink:
            for descriptor in saved:
                os.dup2(sink.fileno(), descriptor)
        yield
    finally:
        libc.fflush(None)
        for descriptor, copy in saved.items():
            os.dup2(copy, descriptor)
            os.close(copy)


class Bullet:
    """One robot in a client of its own. `call` runs a PyBullet function on that client."""

    def __init__(self, xml: bytes, source: Path, scale: float = 1.0) -> None:
        require_extra("arm", "pybullet")
        with _silence():
            self.api: Any = importlib.import_module("pybullet")
            self._client = self.api.connect(self.api.DIRECT)
        self._disconnect = weakref.finalize(
            self, functools.partial(self.api.disconnect, physicsClientId=self._client)
        )
        # Its cache goes by file name, and would serve a mesh that has since been edited.
        self.call("setPhysicsEngineParameter", enableFileCaching=0)
        self.body = self.load(xml, source, scale)
        infos = [
            self.call("getJointInfo", self.body, index)
            for index in range(self.call("getNumJoints", self.body))
        ]
        # A link has the index of the joint above it.
        self.links: dict[str, int] = {self.call("getBodyInfo", self.body)[0].decode(): -1}
        self.links |= {info[12].decode(): info[0] for info in infos}

    def call(self, function: str, *arguments: Any, **options: Any) -> Any:
        return getattr(self.api, function)(*arguments, **options, physicsClientId=self._client)

    def load(self, xml: bytes, source: Path, scale: float = 1.0) -> int:
        # Without these, inertias are guessed from the shapes and cylinders become prisms.
        flags = self.api.URDF_USE_INERTIA_FROM_FILE | self.api.URDF_USE_IMPLICIT_CYLINDER
        with tempfile.TemporaryDirectory() as folder, self.checking(source):
            copy = Path(folder, "robot.urdf")
            copy.write_bytes(xml)
            return self.call(
                "loadURDF", str(copy), useFixedBase=True, flags=flags, globalScaling=scale
            )

    @contextlib.contextmanager
    def checking(self, source: Path) -> Iterator[None]:
        """For calls that may find fault with the file, and say so on standard output."""
        try:
            with _silence():
                yield
        except self.api.error:
            self.close()
            raise InputError(
                f"{source}: PyBullet cannot use it. Check its shapes, meshes and inertias."
            ) from None

    def close(self) -> None:
        self._disconnect()
        self._client = -1  # the next client is given the same number
