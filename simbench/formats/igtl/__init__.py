"""OpenIGTLink: its messages, a stream decoder and a TCP link. Lengths are in millimetres."""

from simbench.formats.igtl.decoder import MAX_IMAGE_BYTES, Counts, Decoder
from simbench.formats.igtl.framing import encode
from simbench.formats.igtl.hub import Hub, Peer
from simbench.formats.igtl.image import ImageMessage
from simbench.formats.igtl.link import PORT, Client, Link, Options, Server
from simbench.formats.igtl.message import Message
from simbench.formats.igtl.poses import (
    PositionMessage,
    StartTracking,
    StopTracking,
    Tool,
    TrackingMessage,
    TrackingReply,
    TransformMessage,
)
from simbench.formats.igtl.values import SensorMessage, StatusCode, StatusMessage, StringMessage

__all__ = [
    "MAX_IMAGE_BYTES",
    "PORT",
    "Client",
    "Counts",
    "Decoder",
    "Hub",
    "ImageMessage",
    "Link",
    "Message",
    "Options",
    "Peer",
    "PositionMessage",
    "SensorMessage",
    "Server",
    "StartTracking",
    "StatusCode",
    "StatusMessage",
    "StopTracking",
    "StringMessage",
    "Tool",
    "TrackingMessage",
    "TrackingReply",
    "TransformMessage",
    "encode",
]
