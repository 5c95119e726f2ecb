"""Where and how the devices are served."""

from typing import Literal

from simbench.api.settings import Settings, between
from simbench.formats.igtl import PORT
from simbench.formats.micron import COMMAND_PORT, STATUS_PORT, Version
from simbench.formats.wire import LOOPBACK

MICRON_VERSIONS = {"1.2": Version.V1_2, "1.3-short": Version.V1_3_SHORT, "1.3": Version.V1_3}


class ServeOptions(Settings):
    bind_host: str = LOOPBACK
    client_host: str | None = None  # the only host that is heard; Micron's status goes to it
    port: int = between(0, 65535, PORT, "0 for any that is free")
    status_port: int = between(1, 65535, STATUS_PORT)
    command_port: int = between(0, 65535, COMMAND_PORT, "0 for any that is free")
    micron_version: Literal["1.2", "1.3-short", "1.3"] = "1.3"
    lockstep: bool = False
    reference: bool = False
    wait_s: float = between(0, 86_400, 120.0, "for a client; with 0, time starts at once")
