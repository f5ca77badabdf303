"""A zip file of one JSON document and NumPy arrays. Nothing in it is pickled."""

import io
import json
import os
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from lcmjax.data.atomic import replacing
from lcmjax.errors import DataError
from lcmjax.storage.values import UnknownTypeError, decode, encode, type_name

VERSION = 1
_DOCUMENT = "lcmjax.json"


def write(path: str | os.PathLike[str], kind: str, record: dict[str, Any]) -> None:
    arrays: list[np.ndarray] = []
    document = {"format": "lcmjax", "version": VERSION, "kind": kind, "content": encode(record, arrays)}
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr(_DOCUMENT, json.dumps(document, allow_nan=False))
        for number, array in enumerate(arrays):
            with file.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read[Result](path: str | os.PathLike[str], types: Iterable[type], build: Callable[[str, Any], Result]) -> Result:
    """What `build` makes of the kind and the record. Only the given types are ever instantiated."""
    content = io.BytesIO(Path(path).expanduser().read_bytes())
    try:
        with zipfile.ZipFile(content) as file:
            document = json.loads(file.read(_DOCUMENT))
            if document["format"] != "lcmjax":
                raise ValueError("it has another format")
            if document["version"] > VERSION:
                raise DataError(
                    f"{path} has format version {document['version']}, and this lcmjax reads up to {VERSION}. "
                    "It was saved by a newer release, so upgrade lcmjax."
                )

            def array(number: int) -> np.ndarray:
                return np.load(io.BytesIO(file.read(f"{number}.npy")), allow_pickle=False)

            return build(document["kind"], decode(document["content"], array, {type_name(own): own for own in types}))
    except DataError, MemoryError:
        raise
    except UnknownTypeError as error:
        raise DataError(f"{path} uses the family {error}. Open it with load(path, families=[{error}]).") from error
    except Exception as error:  # Damage can surface in zipfile, json, NumPy or the model.
        raise DataError(f"{path} is damaged, or was not saved by lcmjax ({error}). Save the result again.") from error
