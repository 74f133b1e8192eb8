"""The image processors of transformers that a recipe can equal, each with the settings it reads and their defaults."""

from typing import Any

from pixfeed.recipe.pretrained.settings import IMAGENET_MEAN, IMAGENET_STD

BILINEAR, BICUBIC = 2, 3

_IMAGENET = {"image_mean": IMAGENET_MEAN, "image_std": IMAGENET_STD}
_OPENAI = {
    "image_mean": (0.48145466, 0.4578275, 0.40821073),
    "image_std": (0.26862954, 0.26130258, 0.27577711),
    "resample": BICUBIC,
    "do_convert_rgb": True,
}
_UNNORMALISED: dict[str, Any] = {
    "do_convert_rgb": False,
    "do_resize": True,
    "size": 224,
    "default_to_square": True,
    "resample": BILINEAR,
    "do_rescale": True,
    "rescale_factor": 1 / 255,
    "image_mean": (0.5,) * 3,
    "image_std": (0.5,) * 3,
}
_UNCROPPED = _UNNORMALISED | {"do_normalize": True}
_PLAIN = _UNCROPPED | {"do_center_crop": False, "crop_size": None}
_CROPPED = {"do_center_crop": True, "crop_size": 224, "default_to_square": False}
_DETR = _UNCROPPED | _IMAGENET | {"size": 800, "max_size": 1333, "default_to_square": False}

PROCESSORS: dict[str, dict[str, Any]] = {
    "Beit": _PLAIN | {"resample": BICUBIC, "crop_size": 224},
    "Bit": _PLAIN | _CROPPED | _OPENAI,
    "Blip": _PLAIN | _OPENAI | {"size": 384},
    "ChineseCLIP": _PLAIN | _CROPPED | _OPENAI,
    "CLIP": _PLAIN | _CROPPED | _OPENAI,
    "ConditionalDetr": _DETR,
    "ConvNext": _PLAIN | {"resample": BICUBIC, "size": 384, "default_to_square": False, "crop_pct": 224 / 256},
    "DeformableDetr": _DETR,
    "DeiT": _PLAIN | {"resample": BICUBIC, "size": 256, "do_center_crop": True, "crop_size": 224},
    "Detr": _DETR,
    "MobileNetV1": _PLAIN | _CROPPED | {"size": 256},
    "MobileNetV2": _PLAIN | _CROPPED | {"size": 256},
    "MobileViT": _UNNORMALISED | _CROPPED | {"resample": BICUBIC, "crop_size": 256, "do_flip_channel_order": True},
    "OwlViT": _PLAIN | _OPENAI | {"size": 768, "crop_size": 768},
    "Pvt": _PLAIN | _IMAGENET | {"resample": BICUBIC},
    "RTDetr": _UNCROPPED | _IMAGENET | {"size": (640, 640), "default_to_square": False, "do_normalize": False},
    "Segformer": _UNCROPPED | _IMAGENET | {"size": 512},
    "Siglip": _PLAIN | {"resample": BICUBIC, "size": (224, 224), "default_to_square": False, "do_convert_rgb": True},
    "ViT": _PLAIN,
}

# Early files name no processor, and the "model_type" in config.json decides.
MODEL_TYPES = {
    "Beit": ("beit", "data2vec-vision"),
    "Bit": ("bit", "dinov2", "focalnet", "hiera"),
    "CLIP": ("clip",),
    "ConvNext": ("convnext", "convnextv2", "cvt", "regnet", "resnet"),
    "DeiT": ("deit",),
    "Detr": ("detr", "table-transformer"),
    "Segformer": ("segformer",),
    "ViT": ("dinat", "ijepa", "swiftformer", "swin", "swinv2", "vit", "vit_mae", "vit_msn"),
}
