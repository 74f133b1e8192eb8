"""Random recipes that suit images of any size."""

import pixfeed as pf

FILTERS = ["nearest", "area", "bilinear", "bicubic", "lanczos"]
PAD_MODES = ["constant", "constant", "edge", "reflect", "symmetric"]


def random_steps(rng, channels, most=6):
    def pick(options):
        return options[rng.integers(len(options))]

    def size():
        return rng.integers(1, pick([5, 40, 90]), 2).tolist()

    def resampling():
        return {"interpolation": pick(FILTERS), "antialias": pick([True, False])}

    def fill():
        return pick([0, 114, rng.integers(0, 256, channels).tolist()])

    def filling():
        mode = pick(PAD_MODES)
        return {"padding_mode": mode, "fill": fill() if mode == "constant" else 0}

    def mean_image():
        height, width = (side + 1 for side in size())  # A single short row would be one value for each channel.
        fixing = pick([pf.Resize, pf.CenterCrop])((height, width))
        return fixing, pf.Normalize(rng.uniform(0, 255, (channels, height, width)), 2, scale=1)

    makers = [
        lambda: [pf.Resize(size(), **resampling())],
        lambda: [pf.Resize(min(size()), max_size=100, **resampling())],
        lambda: [pf.RandomResizedCrop(size(), **resampling())],
        lambda: [pf.Letterbox(size(), fill(), **resampling())],
        lambda: [pf.CenterCrop(size())],
        lambda: [pf.RandomCrop(size(), pick([None, 4]), pad_if_needed=True, **filling())],
        lambda: [pf.Pad(rng.integers(0, pick([3, 30]), 4).tolist(), **filling())],
        lambda: [pf.RandomHorizontalFlip(pick([0.5, 1]))],
        lambda: [pf.RandomVerticalFlip(pick([0.5, 1]))],
        lambda: [pf.Normalize(rng.uniform(0, 128, channels), rng.uniform(0.5, 2, channels), scale=1)],
        mean_image,
    ]
    return [step for _ in range(rng.integers(most + 1)) for step in pick(makers)()]


def random_recipe(rng, stored_channels=3, floats=False):
    orders = {"RGB": 3, "BGR": 3, "gray": 1} | ({} if floats else {"RGBA": 4})
    if stored_channels not in (1, 3) and (floats or stored_channels != 4):
        orders = {"RGB": stored_channels}
    channels = str(rng.choice(list(orders)))
    steps = random_steps(rng, orders[channels])
    normalizes = sum(isinstance(step, pf.Normalize) for step in steps)
    dtypes = ["float32", "float32"] + ["float16", "uint8"] * (normalizes < 3) + ["int8"] * (0 < normalizes < 3)
    return pf.Recipe(*steps, dtype=str(rng.choice(dtypes)), layout=str(rng.choice(["CHW", "HWC"])), channels=channels)
