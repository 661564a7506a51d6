"""Similarity between an issue and code, by a small sentence-embedding model on the CPU."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from patchlab.errors import UsageError

_VARIABLE = "PATCHLAB_REPAIR_EMBEDDINGS"
_FILES = ("tokenizer.json", "onnx/model_quantized.onnx")
_TOKENS = 128


def model_folder() -> Path | None:
    if not (given := os.environ.get(_VARIABLE)):
        return None
    if missing := [name for name in _FILES if not Path(given, name).is_file()]:
        raise UsageError(f"{given} has no {missing[0]}.", f"Correct {_VARIABLE}, or unset it.")
    return Path(given)


@functools.cache
def _load(folder: Path) -> tuple[Any, Any]:
    import onnxruntime
    from tokenizers import Tokenizer

    onnxruntime.disable_telemetry_events()
    words, weights = (str(folder / name) for name in _FILES)
    try:
        return Tokenizer.from_file(words).compile(), onnxruntime.InferenceSession(weights)
    except Exception as error:  # Neither library has a narrower class.
        raise UsageError(f"The model in {folder} cannot be loaded: {error}", "Download it again.") from error


def similarities(folder: Path, issue: str, pieces: Sequence[str]) -> list[float]:
    """Cosines."""
    tokenizer, session = _load(folder)

    def vector(text: str) -> Any:
        ids = tokenizer.encode(text.encode(errors="replace").decode()).ids
        ids = [one for one in ids if one][:_TOKENS]  # 0 is padding.
        given = {"input_ids": [ids], "attention_mask": [[1] * len(ids)], "token_type_ids": [[0] * len(ids)]}
        total = session.run(None, given)[0][0].sum(axis=0)
        return total / (total @ total) ** 0.5

    wanted = vector(issue)
    return [float(vector(piece) @ wanted) for piece in pieces]
