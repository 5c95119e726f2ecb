import threading

import numpy as np

from simbench.bench.realtime.channel import channel_pair


def test_messages_and_blocks_arrive_whole_and_in_order_and_sending_never_waits():
    ours, theirs = channel_pair()
    image, heard = np.random.default_rng(0).bytes(3_000_000), []
    for number in range(5000):
        ours.send(number)
    assert ours.backlog

    def send_the_rest():
        ours.send_block("oct", [b"head", memoryview(image)])
        ours.close()

    threading.Thread(target=send_the_rest, daemon=True).start()
    while theirs.is_open:
        heard += theirs.wait()
    *numbers, (label, block) = heard
    assert (numbers, label, bytes(block)) == (list(range(5000)), "oct", b"head" + image)


def test_an_end_that_finishes_frees_one_that_waits_to_send_it_an_image():
    scorer, timekeeper = channel_pair()
    for number in range(5000):
        timekeeper.send(number)
    threading.Thread(target=timekeeper.finish, daemon=True).start()
    sending = threading.Thread(target=scorer.send_block, args=("oct", [bytes(10**7)]), daemon=True)
    sending.start()
    sending.join(60)
    assert not sending.is_alive()
    while 4999 not in (heard := scorer.wait(60)):
        assert heard
