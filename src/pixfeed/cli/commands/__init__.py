"""Each command is the function `NAME` in the module `NAME` of this folder. docs/developing.md shows one."""

# In the order of `pixfeed --help`, which imports them all: import Numba and extras only inside a command.
COMMANDS: list[str] = [
    "preview",
    "bench",
    "stats",
    "convert",
    "check",
    "pack",
    "calibrate",
    "quantize",
]
