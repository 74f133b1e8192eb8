"""pixfeed convert"""

from pathlib import Path
from typing import Annotated

import typer

import pixfeed as pf
from pixfeed.cli.shared.mean_files import Format, Layout, Order, Units, advice_as_options
from pixfeed.cli.shared.output import Force, refuse_to_replace, say


def convert(
    source: Annotated[Path, typer.Argument(metavar="FROM", help="A mean file in any of the formats.")],
    target: Annotated[Path, typer.Argument(metavar="TO", help="A .npz, .binaryproto, .nd, .t7 or .npy to write.")],
    format: Format = None,
    from_order: Order = None,
    from_layout: Layout = None,
    from_units: Units = None,
    to_order: Order = None,
    to_layout: Layout = None,
    to_units: Units = None,
    force: Force = False,
) -> None:
    """Convert a mean file, with its channel order and units.

    Only a .npy cannot tell those, and needs the --from or --to options.

    \b
    Examples:
      pixfeed convert mean.binaryproto mean.nd
      pixfeed convert mean.npy mean.npz --from-order BGR --from-units 0-255
    """
    refuse_to_replace(target, force)
    with advice_as_options("from-"):
        stats = pf.load_stats(source, order=from_order, layout=from_layout, units=from_units)
    with advice_as_options("to-"):
        stats.save(target, format=format, order=to_order, layout=to_layout, units=to_units)
    say(f"Wrote {target} from {stats}")
