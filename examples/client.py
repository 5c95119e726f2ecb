"""A client for `simbench serve`, in real time or lockstep. It needs only NumPy.

    simbench serve subretinal-injection &   # it hovers the needle over the moving retina
    python examples/client.py [PORT [STATUS_PORT COMMAND_PORT]]

With vessel-avoidance, it cancels the hand's tremor. Neither is the whole task, so the server's
verdict is `fail`: put your own perception in `hover` or `steady`. See docs/serve.md.
"""

import json
import select
import socket
import struct
import sys

import numpy as np

HOST = "127.0.0.1"
HEADER = struct.Struct(">H12s20sQQQ")  # version, type, device, time, size, CRC
HOVER_MM, HOVER_S = 0.5, 2.0


def crc64(data: bytes) -> int:
    crc = 0
    for byte in data:
        crc ^= byte << 56
        for _ in range(8):
            crc = (crc << 1 & 2**64 - 1) ^ (0x42F0E1EBA9EA3693 if crc >> 63 else 0)
    return crc


def send(tcp: socket.socket, kind: bytes, device: str, body: bytes) -> None:
    tcp.sendall(HEADER.pack(1, kind, device.encode(), 0, len(body), crc64(body)) + body)


def say(tcp: socket.socket, device: str, **fields: object) -> None:
    text = json.dumps(fields).encode()
    send(tcp, b"STRING", device, struct.pack(">HH", 3, len(text)) + text)


def receive(tcp: socket.socket) -> tuple:
    """A device's name, and its JSON or its bytes. With a real device, check the CRC too."""
    _, kind, device, _, size, _ = HEADER.unpack(tcp.recv(HEADER.size, socket.MSG_WAITALL))
    body = tcp.recv(size, socket.MSG_WAITALL)
    return device.rstrip(b"\0").decode(), json.loads(body[4:]) if b"STRING" in kind else body


def hover(tcp: socket.socket, welcome: dict) -> None:
    """Move along the needle, to keep the tip `HOVER_MM` above the retina."""
    believed = welcome["briefing"]["calibration"]
    depth_row = np.array(believed["oct_from_robot_rotation"][2])
    layout, retina_mm, steps = None, None, 0
    say(tcp, "bench/subscribe", streams=["robot", "oct"])
    say(tcp, "bench/start")
    while (message := receive(tcp))[0] != "bench/end":
        device, content = message
        if device == "oct/layout":
            layout = content
        elif device == "oct" and layout:
            columns, rows, lines = struct.unpack_from(">3H", content, 6)
            scan = np.frombuffer(content, np.uint8, offset=72).reshape(lines, rows, columns)
            profile = np.median(scan[lines // 2], axis=1)  # the needle is too narrow to count
            row = (profile > (profile.max() + profile.min()) / 2).argmax()
            retina_mm = row * layout["optical_spacing_mm"] / believed["vitreous_index"]
        elif device == "robot/measured_cp" and retina_mm is not None:
            *_, along, tip_mm = np.frombuffer(content, ">f4").reshape(4, 3)
            depth_mm = depth_row @ tip_mm + believed["oct_from_robot_translation_mm"][2]
            speed_mm_s = np.clip(3 * (retina_mm - HOVER_MM - depth_mm), -1, 1)
            twist = struct.pack(">BBQ6d", 6, 0, 0, *(speed_mm_s * along), 0, 0, 0)
            send(tcp, b"SENSOR", "robot/servo_cv", twist)
            steps += 1
            if steps == round(HOVER_S * 1e9 / welcome["period_ns"]):
                say(tcp, "bench/done")
        elif device == "bench/step":
            say(tcp, "bench/ack", step=content["step"])


def steady(tcp: socket.socket, welcome: dict, status_port: int, command_port: int) -> None:
    """Send Micron's tip to the low-pass filtered hand. Its lengths are in µm."""
    udp = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    udp.bind((HOST, status_port))
    goal_um = None

    def answer_a_status() -> int:
        nonlocal goal_um
        triplets = np.frombuffer(udp.recv(2048)[:-8], ">f4").reshape(-1, 3)
        hand_um, flags = triplets[1 + 2], triplets[1 + (34 if len(triplets) == 61 else 38), 0]
        if not int(flags) & 4:  # the tracker has lost the tool
            return 0
        goal_um = hand_um if goal_um is None else goal_um + 0.01 * (hand_um - goal_um)
        # All after the mode must stay zero: a laser hangs on it.
        udp.sendto(struct.pack(">4f48x", *goal_um, 1), (HOST, command_port))
        return 1

    say(tcp, "bench/subscribe", streams=[])
    while True:
        if tcp not in select.select([tcp] if welcome["lockstep"] else [tcp, udp], [], [])[0]:
            answer_a_status()
        elif (message := receive(tcp))[0] == "bench/end":
            return udp.close()
        elif message[0] == "bench/step":
            sent = 0 if message[1]["sequence"] is None else answer_a_status()
            say(tcp, "bench/ack", step=message[1]["step"], datagrams=sent)


def main(port: int = 18944, status_port: int = 61557, command_port: int = 61558) -> None:
    with socket.create_connection((HOST, port)) as tcp:
        tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        welcome = receive(tcp)[1]
        try:
            if "robot" in welcome["streams"]:
                hover(tcp, welcome)
            else:
                steady(tcp, welcome, status_port, command_port)
        except ConnectionError:
            print("The server has closed.")  # while we were still answering its last readings


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
