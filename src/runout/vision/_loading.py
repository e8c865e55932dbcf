"""Backbones from a folder or the Hugging Face hub. Only JSON and safetensors are ever read."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from runout.data.errors import InputError
from runout.data.extras import require
from runout.vision._backbone import Backbone
from runout.vision._resnet import ResNet
from runout.vision._transformer import VisionTransformer

_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_PLAIN_RESNET = re.compile(r"resnet\d+|wide_resnet\d+_2|resnext\d+_\d+x\d+d")
_WEIGHTS = "model.safetensors"


def open_backbone(name: str) -> Backbone:
    """A ResNet, ViT or DINOv2: from the folder of that name, or else from the hub."""
    require("torch", "deep", "--images")
    safetensors = require("safetensors", "deep", "--images")
    from safetensors.torch import load_file

    try:
        config = _settings(name, "config.json")
        family = _family(name, config)
        if (weights := _file(name, _WEIGHTS)) is None:
            raise InputError(
                f"--backbone '{name}' has no {_WEIGHTS}. Other formats can run code, and are not "
                "opened."
            )
        arrays = {key: each.float().numpy() for key, each in load_file(weights).items()}
        scaling = config.get("pretrained_cfg") or _settings(name, "preprocessor_config.json")
        mean, deviation = (
            np.array(scaling.get(key) or scaling.get(f"image_{key}") or usual, np.float32)
            for key, usual in zip(("mean", "std"), _IMAGENET, strict=True)
        )
        label = Path(name).resolve().name if Path(name).is_dir() else name
        backbone = Backbone(label, family.of(arrays, config), mean, deviation)
        backbone.embedding(np.zeros((64, 64, 3)))  # shows weights that do not fit together
    except InputError:
        raise
    except (LookupError, ValueError, TypeError, RuntimeError, safetensors.SafetensorError) as error:
        raise InputError(
            f"--backbone '{name}' is damaged, or is no ResNet, ViT or DINOv2 ({error!r})."
        ) from None
    return backbone


def _family(name: str, config: Mapping[str, Any]) -> type[ResNet] | type[VisionTransformer]:
    """The network's class. Weights without a config are read as a torchvision ResNet."""
    kind = str(config.get("model_type") or config.get("architecture") or "resnet")
    activation = config.get("hidden_act")
    if (kind == "resnet" or _PLAIN_RESNET.fullmatch(kind)) and activation in (None, "relu"):
        return ResNet
    if kind in ("vit", "dinov2") and activation in (None, "gelu"):
        return VisionTransformer
    raise InputError(
        f"--backbone '{name}' is a '{kind}'. Runout runs ResNet, ViT and DINOv2, such as "
        "facebook/dinov2-small, timm/resnet18.a1_in1k or microsoft/resnet-50."
    )


def _settings(name: str, file: str) -> dict[str, Any]:
    path = _file(name, file)
    return dict(json.loads(path.read_bytes())) if path else {}


def _file(name: str, file: str) -> Path | None:
    """Where one of the backbone's files lies, if it has one of that name."""
    if Path(name).is_dir():
        return Path(name, file) if Path(name, file).is_file() else None
    if not re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) or Path(name).exists():
        raise InputError(f"--backbone '{name}' is neither a folder nor a hub's owner/model.")
    hub = require("huggingface_hub", "deep", "A backbone from the hub")
    from huggingface_hub import errors

    try:
        known = hub.try_to_load_from_cache(name, file)
        if known is not None:
            return Path(known) if isinstance(known, str) else None
        return Path(hub.hf_hub_download(name, file))
    except errors.RemoteEntryNotFoundError:
        return None
    except Exception as error:  # those of its HTTP library come through, and that library varies
        raise InputError(
            f"--backbone '{name}' is no folder, and huggingface.co did not give it "
            f"({type(error).__name__}). Check the name, and HTTPS_PROXY if you use a proxy. "
            f"Without a network, copy its config.json and {_WEIGHTS} into a folder and name that."
        ) from None
