"""Fine-tunes the ResNet-18 of `fine_tune.py` with Ray Train, from a Ray data set that the whole cluster decodes.

pip install ".[ray]" "ray[train]" torch torchvision huggingface_hub safetensors
python examples/fine_tune_ray.py TRAIN VAL --workers 2
"""

import argparse
from typing import Any

import ray.train.torch
import torch
from fine_tune import pretrained
from torchvision.models import resnet18

import pixfeed as pf
from pixfeed.integrations import ray as on_ray


def train(config: dict[str, Any]) -> None:
    model = ray.train.torch.prepare_model(config["model"])
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-4)
    training, validation = map(ray.train.get_dataset_shard, ("train", "val"))
    for epoch in range(config["epochs"]):
        model.train()
        for batch in training.iter_torch_batches(batch_size=config["batch_size"], drop_last=True):
            loss = torch.nn.functional.cross_entropy(model(batch["image"]), batch["label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        model.eval()
        with torch.no_grad():
            batches = validation.iter_torch_batches(batch_size=config["batch_size"])
            right = torch.cat([model(batch["image"]).argmax(1) == batch["label"] for batch in batches])
        if ray.train.get_context().get_world_rank() == 0:
            print(f"Epoch {epoch}: {int(right.sum())} of {len(right)} right")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("train", help="anything that pf.open reads, at a path or URL that every machine sees")
    parser.add_argument("val")
    parser.add_argument("--workers", type=int, default=1, help="each takes a CPU, and decoding needs at least one more")
    parser.add_argument("--gpu", action="store_true", help="give each worker a GPU")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--batch-size", type=int, default=32, help="on each worker")
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--from-scratch", action="store_true", help="download no weights")
    options = parser.parse_args()

    data = pf.open(options.train)
    recipe = pf.Recipe(
        pf.RandomResizedCrop(options.size, scale=(0.35, 1)),
        pf.RandomHorizontalFlip(),
        pf.Normalize(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225)),
    )
    classes = int(data.labels.max()) + 1
    model = resnet18(num_classes=classes) if options.from_scratch else pretrained(classes)
    ray.train.torch.TorchTrainer(
        train,
        train_loop_config={"model": model, "epochs": options.epochs, "batch_size": options.batch_size},
        scaling_config=ray.train.ScalingConfig(num_workers=options.workers, use_gpu=options.gpu),
        datasets={
            "train": on_ray.dataset(data, recipe, shuffle=True),
            "val": on_ray.dataset(pf.open(options.val, classes=data.classes), recipe.for_eval()),
        },
        dataset_config=ray.train.DataConfig(datasets_to_split=["train"]),  # An equal split would drop some of `val`.
    ).fit()


if __name__ == "__main__":
    main()
