"""Fine-tunes a pretrained ResNet-18 on a set of labelled images, and resumes where it was stopped.

pip install pixfeed torch torchvision huggingface_hub safetensors
python examples/fine_tune.py TRAIN VAL
torchrun --standalone --nproc-per-node 2 examples/fine_tune.py TRAIN VAL
"""

import argparse
import os
from pathlib import Path

import torch
import torch.distributed as distributed
from torchvision.models import resnet18

import pixfeed as pf

SAVE_EVERY = 200  # steps


def pretrained(classes: int) -> torch.nn.Module:
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    model = resnet18()
    model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    model.fc = torch.nn.Linear(model.fc.in_features, classes)
    return model


@torch.no_grad()
def score(model: torch.nn.Module, loader: pf.Loader, device: torch.device) -> list[int]:
    """How many are right, and of how many. Each image goes to exactly one rank."""
    model.eval()
    counts = torch.zeros(2, dtype=torch.int64, device=device)
    for images, labels in loader:
        counts[0] += (model(images).argmax(1) == labels).sum()
        counts[1] += len(labels)
    if distributed.is_initialized():
        distributed.all_reduce(counts)
    return counts.tolist()


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("train", help="anything that pf.open reads, such as one folder for each class")
    parser.add_argument("val")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--batch-size", type=int, default=32, help="on each rank")
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--checkpoint", type=Path, default=Path("build/fine_tune.pt"))
    parser.add_argument("--from-scratch", action="store_true", help="download no weights")
    return parser.parse_args()


def main() -> None:
    options, device = arguments(), torch.device("cpu")
    if torch.cuda.is_available():
        torch.cuda.set_device(device := torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0))))
    if "RANK" in os.environ:
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")

    data = pf.open(options.train)
    recipe = pf.Recipe(
        pf.RandomResizedCrop(options.size, scale=(0.35, 1)),
        pf.RandomHorizontalFlip(),
        pf.Normalize(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225)),
    )
    training = pf.Loader(data, recipe, options.batch_size, shuffle=True, drop_last=True, device=device)
    held_out = pf.open(options.val, classes=data.classes)
    validation = pf.Loader(held_out, recipe.for_eval(), options.batch_size, device=device)

    classes = int(data.labels.max()) + 1
    model = (resnet18(num_classes=classes) if options.from_scratch else pretrained(classes)).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-4)
    parts = {"model": model, "optimizer": optimizer, "loader": training}
    if options.checkpoint.exists():
        for name, state in torch.load(options.checkpoint, map_location="cpu").items():
            parts[name].load_state_dict(state)
    parallel = torch.nn.parallel.DistributedDataParallel(model) if distributed.is_initialized() else model

    def save() -> None:
        if training.rank == 0:
            options.checkpoint.parent.mkdir(parents=True, exist_ok=True)
            partial = options.checkpoint.with_suffix(".partial")
            torch.save({name: part.state_dict() for name, part in parts.items()}, partial)
            partial.replace(options.checkpoint)

    for epoch in range(training.epoch, options.epochs):
        before = training.profile
        parallel.train()
        for step, (images, labels) in enumerate(training, 1):
            loss = torch.nn.functional.cross_entropy(parallel(images), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if step % SAVE_EVERY == 0:
                save()
        save()
        right, count = score(model, validation, device)
        if training.rank == 0:
            waiting = (training.profile - before).waiting_share
            print(f"Epoch {epoch}: {step} steps, {waiting:.1%} of the time waiting for data; {right} of {count} right")
    if distributed.is_initialized():
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
