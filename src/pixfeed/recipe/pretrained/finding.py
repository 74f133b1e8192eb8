"""A model's configuration files, on this machine or on the Hugging Face hub."""

import importlib
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pixfeed.errors import DataError
from pixfeed.extras import require
from pixfeed.formats.binary import FilePath, read_file

MAX_BYTES = 64 << 20  # A config.json with the names of 21,841 classes takes a few.

_HUB_NAME = re.compile(r"(?:hf[-_]hub:)?(\w[\w.-]*/\w[\w.-]*)(?<!\.json)(?:@(\S+))?", re.ASCII)


@dataclass(frozen=True, slots=True)
class Config:
    """One file's settings. Those that are null are left out, since both libraries then take the default."""

    name: str
    settings: dict[str, Any]

    @staticmethod
    def of(name: str, settings: Any) -> Config:
        if not isinstance(settings, dict):
            raise DataError(f"{name} holds no JSON object. Give the model's preprocessor_config.json or config.json.")
        return Config(name, {key: value for key, value in settings.items() if value is not None})


def read_config(path: FilePath, name: str | None = None) -> Config:
    name, data = name or str(path), read_file(path, limit=MAX_BYTES)
    try:
        return Config.of(name, json.loads(data))
    except (ValueError, RecursionError) as error:
        raise DataError(f"{name} is not valid JSON ({error}). Copy it again, or give the model's folder.") from None


def is_hub_name(name: FilePath) -> bool:
    return isinstance(name, str) and bool(_HUB_NAME.fullmatch(name)) and not os.path.exists(name)


class Folder:
    def __init__(self, path: Path) -> None:
        self._path, self.name = path, str(path)

    def get(self, file: str) -> Config | None:
        return read_config(self._path / file) if (self._path / file).exists() else None


class Repository:
    """`owner/model`, or `owner/model@revision`. huggingface_hub holds the token and the cache."""

    def __init__(self, name: str) -> None:
        self._hub = require("huggingface_hub", extra="hub", purpose=f"{name} is no file, and finding it on the hub")
        self._id, _, self._revision = name.partition("@")
        self._id, self.name = self._id.rpartition(":")[2], name

    def get(self, file: str) -> Config | None:
        errors = importlib.import_module("huggingface_hub.errors")
        try:
            path = self._hub.hf_hub_download(self._id, file, revision=self._revision or None)
        except errors.RemoteEntryNotFoundError:
            return None
        except (OSError, ValueError) as error:
            # Offline, the cache cannot tell a file that it lacks from one that the model lacks. All have config.json.
            if isinstance(error, errors.LocalEntryNotFoundError) and file != "config.json":
                return None
            reason = str(error).strip().partition("\n")[0].rstrip(".")
            raise DataError(
                f"{self.name} is no file or folder, and the Hugging Face hub did not give its {file} ({reason:.200}). "
                "Check the name and the connection; a private or gated model needs `hf auth login`."
            ) from error
        return read_config(path, f"{file} of {self.name}")
