"""pixfeed beside other image loaders. Run `python -m benchmarks FOLDER`; README.md gives the method."""
