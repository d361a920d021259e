"""Stable-Baselines3 experts on the Hugging Face hub: `hf://OWNER/REPOSITORY`, with `/FILE.zip` if it has several."""

from pathlib import Path

from rondel_core.errors import InputError, require_extra

PREFIX = "hf://"


def download(reference: str) -> Path:
    """The checkpoint in the hub's local cache, with its statistics and settings beside it."""
    require_extra("sb3", f"The expert {reference}", "huggingface_hub")
    from huggingface_hub import snapshot_download

    owner, _, rest = reference.removeprefix(PREFIX).partition("/")
    name, _, file = rest.partition("/")
    name, _, revision = name.partition("@")
    try:
        patterns = [file or "*.zip", "*.pkl", "*config.yml"]
        folder = Path(snapshot_download(f"{owner}/{name}", revision=revision or None, allow_patterns=patterns))
    except Exception as error:  # The hub's client has many, and passes on those of its HTTP library.
        raise InputError(f"Cannot download the expert {reference}: {' '.join(str(error).split())[:300]}") from error
    # RL Zoo adds its learning curves as a zip.
    found = [path for path in sorted(folder.glob(file or "*.zip")) if path.name != "train_eval_metrics.zip"]
    if len(found) != 1:
        listed = ", ".join(path.name for path in found) or "none"
        raise InputError(f"{reference} must lead to one checkpoint, and has {listed}. Add /FILE.zip to it.")
    return found[0]
