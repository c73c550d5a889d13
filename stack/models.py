"""Resolves a model name to a local GGUF file."""

import functools
import re
from pathlib import Path

from stack import cache
from stack.errors import StackError

DEFAULT = "HuggingFaceTB/SmolLM2-360M-Instruct"

_MAX_TIMEOUT_SECONDS = 86_400
_PREFERRED_QUANTIZATIONS = ("q4_k_m", "q8_0")
_DESCRIPTION_FILES = ["config.json", "tokenizer*", "chat_template.jinja"]


def resolve_gguf(model: str) -> Path:
    """`model` is a GGUF file, or a Hugging Face name, which may end in a quantization such as `:Q8_0`."""
    path = Path(model).expanduser()
    if path.is_file():
        return path.resolve()
    if path.suffix.lower() == ".gguf" or not re.fullmatch(r"\w[\w.-]*/[\w.-]+(:\w+)?", model):
        raise StackError(f"{model!r} is neither an existing GGUF file nor a Hugging Face name like {DEFAULT}.")
    directory = cache.ensure_built(f"models/{re.sub('[/:]', '--', model)}", functools.partial(_fetch_model, model))
    return min(directory.rglob("*.gguf"))


def fetch_tokenizer(model: str) -> Path:
    """Return the path of the `tokenizer.json` of a Hugging Face model, without downloading its weights."""

    def download_tokenizer(directory: Path) -> None:
        from huggingface_hub import hf_hub_download

        _limit_hub_timeout()
        hf_hub_download(model, "tokenizer.json", local_dir=directory)

    return cache.ensure_built(f"tokenizers/{model.replace('/', '--')}", download_tokenizer) / "tokenizer.json"


def choose_files(files: list[str], quantization: str) -> list[str]:
    """Pick one model, with all of its parts, from the GGUF files of a repository."""
    parts: dict[str, list[str]] = {}
    for file in sorted(files):
        if "mmproj" not in file.lower():  # Skip vision projectors.
            parts.setdefault(re.sub(r"(-\d+-of-\d+)?\.gguf$", "", file).lower(), []).append(file)
    for requested in [quantization.lower()] if quantization else _PREFERRED_QUANTIZATIONS:
        for name in parts:
            if re.search(rf"(^|[-._/]){requested}$", name):
                return parts[name]
    if len(parts) == 1 and not quantization:
        return parts.popitem()[1]
    raise StackError(f"End the name with a quantization, such as :Q8_0, that is one of these: {', '.join(parts)}")


def _limit_hub_timeout() -> None:
    """Mirrors may set HF_HUB_ETAG_TIMEOUT to a value that Python's sockets refuse as too large."""
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)


def _fetch_model(model: str, directory: Path) -> None:
    from huggingface_hub import list_repo_files, snapshot_download

    from stack import convert

    _limit_hub_timeout()
    name, _, quantization = model.partition(":")

    def download_files(patterns: list[str]) -> None:
        snapshot_download(name, allow_patterns=patterns, local_dir=directory)

    cache.print_status(f"Fetching {name} from Hugging Face into {directory}")
    try:
        gguf_files = [file for file in list_repo_files(name) if file.endswith(".gguf")]
        download_files(choose_files(gguf_files, quantization) if gguf_files else _DESCRIPTION_FILES)
        if gguf_files:
            return
        convert.require_convertible(directory)
        download_files(["*.safetensors"])
    except StackError:
        raise
    except Exception as error:  # the hub client lets its HTTP library's errors through
        raise StackError(f"Could not fetch {name} from Hugging Face: {error}") from error
    cache.print_status("Converting it to GGUF")
    convert.to_gguf(directory, directory / "model.gguf")
    for weights in directory.glob("*.safetensors"):
        weights.unlink()
