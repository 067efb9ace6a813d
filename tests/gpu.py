"""Tries the `paper` preset on this machine's card: speed, memory, and a kill and resume.

`make test-gpu` runs it. With `--shrunk` it takes the same steps on a CPU, as a test.
"""

import argparse
import gc
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stderr
from dataclasses import replace
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from PIL import Image

from babycl.bench.training import run_race
from babycl.compare.intervals import aligned
from babycl.experiment import train
from babycl.playroom import playroom
from babycl.runs import read_metrics
from babycl.streams import Stream, write_frames, write_manifest, write_speech
from babycl.trainer import Callback

MOST_TIME = 1.10  # as a multiple of the network alone
MOST_GB = 20

# For each method: the updates in a turn of the race, the turns, and what differs from `paper`.
# The published 45,000 frames of warm start would be more than this stream has.
FULL = {
    "babycl": (40, 6, {}),
    "storyboard-simclr": (40, 5, dict(short=1000, long=4000)),
    "cvcl-offline": (100, 4, {}),
}
SMALL_NETWORK = dict(arch="tiny", image_size=16, embed_dim=32, head_dim=32, batch_size=16)
SHRUNK = {
    "babycl": (8, 2, SMALL_NETWORK | dict(segment_seconds=10)),
    "storyboard-simclr": (8, 2, SMALL_NETWORK | dict(segment_seconds=10, short=60, long=200)),
    "cvcl-offline": (8, 2, SMALL_NETWORK),
}


def enlarged(folder, size, recordings, repeats):
    "The playroom with frames of `size` pixels, as a lab's would be, so many times over."
    room = Stream(playroom().stream)
    shape = (size * 4 // 3, size)

    def enlarge(i):
        one = Stream(room.path, [room.recordings[i].name])
        images = (Image.fromarray(one.image(frame)).resize(shape) for frame in range(len(one)))
        frames = ((one.time(frame), np.asarray(image)) for frame, image in enumerate(images))
        recording = write_frames(folder, str(i), frames)
        speech, _ = write_speech(folder, recording, one.utterances, room.fps)
        return replace(recording, speech=speech)

    with ThreadPoolExecutor() as pool:
        made = list(pool.map(enlarge, range(recordings)))
    named = [replace(each, name=f"{i:03}") for i, each in enumerate(made * repeats)]
    write_manifest(folder, named, room.fps, size)
    return Stream(folder)


def free_the_card():
    "Torch keeps what earlier runs took, and a card has no room for that and another process."
    gc.collect()
    torch.cuda.empty_cache()


def peak_gb(stream, run, updates, options):
    "The most that a run alone takes on the card, in its first `updates`."
    on_card = options["device"] == "cuda"
    free_the_card()
    if on_card:
        torch.cuda.reset_peak_memory_stats()
    train(stream.path, run, stop_after=updates, **options)
    return torch.cuda.max_memory_reserved() / 1e9 if on_card else None


class Stall(Callback):
    "Tells the parent process that `step` is reached, and waits to be killed."

    def __init__(self, step):
        self.step = step

    def after_step(self, trainer):
        if trainer.step == self.step:
            print("stalled", flush=True)
            time.sleep(600)


def kill_and_resume(stream, run, updates, options):
    "Kill a process in mid-run, and carry its run on to `updates`."
    order = json.dumps([str(stream.path), str(run), updates // 2, options])
    command = [sys.executable, __file__, "--victim", order]
    free_the_card()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as victim:
        stalled = victim.stdout.readline()
        victim.kill()
        assert stalled, victim.stderr.read().decode()
    train(stream.path, run, stop_after=updates, **options)


def be_killed(order):
    stream, run, step, options = json.loads(order)
    train(stream, run, callbacks=[Stall(step)], **options)


def losses(run):
    return np.array([row["loss"] for row in read_metrics(run) if "loss" in row])


def measure(stream, folder, turn, turns, options):
    "One method's figures."
    whole, killed, raced = folder / "whole", folder / "killed", folder / "raced"
    memory = peak_gb(stream, whole, turn, options)
    kill_and_resume(stream, killed, turn, options)
    free_the_card()
    race = run_race(stream, raced, turn, stop_after=turn * turns, **options)
    assert race.same, "the network alone did other work than the run"
    timed = turn * (turns - 1)  # the first turn is a warm-up
    return {
        "ours": race.ours / timed,
        "limit": race.theirs / timed,
        "memory": memory,
        "drift": float(np.abs(losses(killed) / losses(whole) - 1).max()),
    }


def as_row(method, found):
    return [
        method,
        f"{found['ours'] * 1000:.1f} ms",
        f"{found['limit'] * 1000:.1f} ms",
        f"{found['ours'] / found['limit']:.2f}×",
        f"{found['memory']:.1f} GB" if found["memory"] else "no card",
        f"within {found['drift']:.2%}" if found["drift"] else "identical",
    ]


def main(shrunk):
    if not shrunk and not torch.cuda.is_available():
        sys.exit("This needs an NVIDIA GPU that torch can see.")
    device = "cpu" if shrunk else "cuda"
    table = [
        ["Method", "An update", "The network alone", "Ratio", "Peak memory", "Losses after a kill"],
        [":--", "--:", "--:", "--:", "--:", ":--"],
    ]
    faults = []
    with TemporaryDirectory() as tmp:
        size, recordings, repeats = (32, 1, 1) if shrunk else (256, 12, 3)
        stream = enlarged(Path(tmp, "stream"), size, recordings, repeats)
        for method, (turn, turns, changes) in (SHRUNK if shrunk else FULL).items():
            print(f"Trying {method}.", file=sys.stderr)
            options = dict(method=method, preset="paper", device=device, snapshots=0, **changes)
            with redirect_stderr(StringIO()):
                found = measure(stream, Path(tmp, method), turn, turns, options)
            table.append(as_row(method, found))
            if found["drift"] > (0 if shrunk else 0.05):  # a card sums in no fixed order
                faults.append(f"{method} did not carry on as if it had not been killed.")
            if (found["memory"] or 0) > MOST_GB:
                faults.append(f"{method} took more than {MOST_GB} GB.")

    print("CPU" if shrunk else torch.cuda.get_device_name(), "with torch", torch.__version__)
    print(aligned(table))
    print(f"The aim is a ratio of at most {MOST_TIME:.2f}, on a quiet machine.")
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shrunk", action="store_true")
    parser.add_argument("--victim", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.victim:
        be_killed(args.victim)
    else:
        main(args.shrunk)
