"""pixfeed on a Ray cluster. Every machine needs pixfeed, and has to see the data at the same paths."""

from pixfeed.extras import require

require("ray", extra="ray", purpose="Running on Ray")

from pixfeed.integrations.ray.datasets import dataset  # noqa: E402
from pixfeed.integrations.ray.mapping import Transform  # noqa: E402
from pixfeed.integrations.ray.sweeping import check, fit_stats  # noqa: E402

__all__ = ["Transform", "check", "dataset", "fit_stats"]
