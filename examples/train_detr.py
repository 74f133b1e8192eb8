"""Takes one training step of a pretrained DETR on a detection set, and maps its predictions back onto a photo.

pip install pixfeed torch torchvision transformers timm scipy
python examples/train_detr.py DATA

DATA is a YOLO, COCO or VOC set. A class that the model knows by name starts from its weights.
"""

import argparse

import torch
from transformers import DetrForObjectDetection

import pixfeed as pf

TRAINING = pf.Recipe(
    pf.RandomHorizontalFlip(),
    pf.RandomShortestSize(range(480, 801, 32), max_size=1333),
    pf.Normalize(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225)),
)


def pretrained(name: str, classes: list[str]) -> DetrForObjectDetection:
    """The model, with one output for each of `classes` and a last one for "no object"."""
    known = DetrForObjectDetection.from_pretrained(name)
    model = DetrForObjectDetection.from_pretrained(
        name, id2label=dict(enumerate(classes)), ignore_mismatched_sizes=True
    )
    numbers = known.config.label2id
    rows = {row: numbers[one] for row, one in enumerate(classes) if one in numbers} | {-1: -1}
    for new, old in zip(
        model.class_labels_classifier.parameters(), known.class_labels_classifier.parameters(), strict=True
    ):
        new.data[list(rows)] = old.data[list(rows.values())]
    return model


def inputs(batch: pf.Batch) -> dict[str, torch.Tensor]:
    return {"pixel_values": torch.from_numpy(batch.images), "pixel_mask": torch.from_numpy(batch.pixel_mask).long()}


def targets(batch: pf.Batch) -> list[dict[str, torch.Tensor]]:
    return [
        {"class_labels": torch.from_numpy(labels[~crowd]), "boxes": torch.from_numpy(boxes[~crowd])}
        for labels, boxes, crowd in zip(
            batch.labels, batch.boxes_as("cxcywh", normalized=True), batch.crowd, strict=True
        )
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument(
        "--model", default="facebook/detr-resnet-50", help="a name on the Hugging Face hub, or a folder"
    )
    options = parser.parse_args()

    torch.manual_seed(0)
    data = pf.open(options.data)
    model = pretrained(options.model, data.classes).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, weight_decay=1e-4)
    with pf.Loader(data, TRAINING, batch_size=2, shuffle=True, pad=True) as loader:
        batch = next(iter(loader))
    loss = model(**inputs(batch), labels=targets(batch)).loss
    loss.backward()
    gradient = torch.nn.utils.clip_grad_norm_(model.parameters(), 0.1)
    optimizer.step()
    print(f"Images of {batch.sizes.tolist()} in {batch.images.shape}: loss {loss.item():.3f}, gradient {gradient:.1f}")

    sample = max(data[batch.indices], key=lambda sample: len(sample.label))
    prepared = TRAINING.for_eval().prepare(sample.key)
    with torch.no_grad():
        output = model.eval()(torch.from_numpy(prepared.image)[None])
    scores, labels = output.logits[0].softmax(-1)[:, :-1].max(-1)
    boxes = prepared.to_source(output.pred_boxes[0], "cxcywh", normalized=True)
    print(sample.key)
    for label, box in zip(sample.label, sample.boxes, strict=True):
        print(f"  labelled   {data.classes[label]:16} {box.round().astype(int).tolist()}")
    for i in (scores > 0.9).nonzero()[:, 0].tolist():
        print(f"  found {scores[i]:.2f} {data.classes[labels[i]]:16} {boxes[i].round().astype(int).tolist()}")


if __name__ == "__main__":
    main()
