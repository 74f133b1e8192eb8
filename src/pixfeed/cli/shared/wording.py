"""The library's messages name Python arguments as remedies. On the command line they must name options."""

import re

_OPTIONS = {
    "labels=False": "--no-labels",
    "overwrite=True": "--force",
    'on_error="skip"': "--on-error skip",
    'split="all"': "--split all",
    'format="yolo"': "--option format=yolo",
    "ignore=-1": "--option ignore=-1",
    "ignore=255": "--option ignore=255",
    "split=": "--split",
    "labels=": "--labels",
    "classes=": "--classes",
    "root=": "--root",
    "path_column=": "--option path_column=",
    "label_separator=": "--option label_separator=",
}
# Only whole words, so that a folder called `labels=2` keeps its name.
_ARGUMENT = re.compile(rf"(?<![^\s(])({'|'.join(map(re.escape, _OPTIONS))})(?![^\s.,;:)?])")
_GIVEN = re.compile(r"(?<![^\s(])(labels|split)=(?='|(?<=as in labels=))")  # as in labels='breed'


def in_command_terms(message: str) -> str:
    return _ARGUMENT.sub(lambda match: _OPTIONS[match[1]], _GIVEN.sub(r"--\1 ", message))
