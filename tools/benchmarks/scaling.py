"""Two workers against one, on `botnet`. It needs two CPUs, and goes by the wall clock."""

from .measurement import Measurement, against_first, seawall_bench

ARMS = {"one worker": "--workers 1", "two, steered": "--workers 2",
        "two, handing over": "--workers 2 --hand-over"}


def measure(seconds: float, rounds: int) -> Measurement:
    arms = {name: seawall_bench("workers", *flags.split(), pinned=False) for name, flags in ARMS.items()}
    return against_first(arms, seconds, rounds)


def summary(measured: Measurement) -> str:
    row = "{:<20} {:>12} {:>7} {:>12} {:>15}"
    lines = [row.format("workers", "packets/s", "ratio", "handed over", "ring was full")]
    for name, got in measured.items():
        lines.append(row.format(f" {name}", f"{got['rate']:,}", f"{got['ratio']:.2f}x",
                                f"{got['handed_over']:.1%}", f"{got['lost']:.1%}"))
    return "\n".join(lines)
