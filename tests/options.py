"""Runs that between them use every method and every option that affects learning."""

# Sizes for the 720 frames, at one a second, of the `stream` fixture.
SIGHT = dict(
    k=1,
    advance=12,
    short=30,
    long=80,
    subsample=2,
    segment_seconds=15,
    merge_after=2,
    merge_quantile=0.9,
)

STREAMING = [
    {},
    dict(
        vocab="online",
        max_words=30,
        temporal="supcon",
        frames_per_segment=4,
        advance=17,
        buffer="fifo-random",
    ),
    dict(buffer="minred", segmenter="fixed", instance_weight=0, norm="group", activation="mish"),
    dict(buffer="balanced", temporal_on="long", mm_frac=0.5, optimizer="sgd"),
    dict(buffer="reservoir", temporal_weight=0),
    dict(buffer="fifo-fifo", mm_weight=0),
    dict(method="babycl-plus"),
    dict(method="babycl-plus", mm_frac=0.5, keep=0, memory_mb=0.08),
    dict(method="babycl-locate"),
    dict(method="cl-cvcl", surround=0.5, average=5),
    dict(method="cl-cvcl", admit_pairs=8),
    dict(method="cvcl-onepass"),
    dict(method="cvcl-onepass", replay=False),
    SIGHT | dict(method="storyboard-simclr"),
    SIGHT
    | dict(method="storyboard-simclr", temporal="ce", buffer="balanced", k=2, instance_weight=0),
    SIGHT
    | dict(
        method="storyboard-simsiam",
        merge=False,
        temporal_on="separate",
        short_frac=0.5,
        norm="group",
    ),
    SIGHT | dict(method="storyboard-simsiam", segmenter="fixed", temporal_on="short", warm_start=0),
    SIGHT | dict(method="simclr", buffer="minred"),
    SIGHT | dict(method="simclr", buffer="two-tier"),
    SIGHT | dict(method="simsiam", replay=False),
    SIGHT | dict(method="tc"),
    SIGHT | dict(method="osiris", osiris="original"),
]


def brief(options):
    return (
        ",".join(f"{name}={value}" for name, value in options.items() if SIGHT.get(name) != value)
        or "default"
    )
