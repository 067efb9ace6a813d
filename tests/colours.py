"""A made-up child, whose every scene has one colour, and whose words are known to be learnable."""

import csv
from dataclasses import replace

import numpy as np

from babycl.streams import write_frames, write_manifest, write_speech
from babycl.transcripts import Utterance

COLOURS = dict(red=(220, 30, 30), green=(30, 200, 30), blue=(30, 30, 220), grey=(128, 128, 128))
COLOURS |= dict(
    yellow=(230, 230, 30), pink=(240, 120, 220), cyan=(30, 220, 220), black=(25, 25, 25)
)
COLOURS |= dict(
    white=(235, 235, 235), orange=(240, 130, 20), navy=(20, 20, 110), teal=(20, 110, 90)
)
FILLERS = [f"filler{letter}" for letter in "abcd"]
HOSTILE = "<script>alert(1)</script>"
QUICK = dict(preset="tiny", device="cpu", segment_seconds=20, k=4, pair_jitter=0, snapshots=8)
STUDY = QUICK | dict(methods="cl-cvcl", folds=3, keep_words=FILLERS)
QUICK |= dict(method="cl-cvcl")


def paint(folder, family="smiths", seed=0, looks=COLOURS):
    "Six recordings of twenty scenes. A scene has one colour, which is said among fillers."
    rng = np.random.default_rng(seed)
    recordings = []
    for day in range(6):
        frames, utterances = [], []
        for start in range(0, 400, 20):
            colour = rng.choice(list(COLOURS))
            for second in range(start, start + 20):
                pixels = looks[colour] + rng.integers(-20, 20, (16, 16, 3))
                frames.append((second, pixels.clip(0, 255).astype(np.uint8)))
            for second in (start + 5, start + 12):
                text = f"{colour} {' '.join(rng.choice(FILLERS, 2))} secretly {HOSTILE}"
                text = f"=emma {text}" if colour == "pink" else text
                text += " yum" * (colour in ("red", "green") and second == start + 5)
                utterances.append(Utterance(second, second + 2, text, "MOT"))
        recording = write_frames(folder, f"{family}{day}.mp4", frames)
        speech, _ = write_speech(folder, recording, utterances, 1)
        recordings.append(replace(recording, speech=speech, age_days=300 + 60 * day))
    write_manifest(folder, recordings, 1, 16)
    return folder


def table(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
