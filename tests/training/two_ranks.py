"""Lightning starts the second process itself. Each rank writes what it saw into the folder that is given."""

import json
import sys
from pathlib import Path

import lightning
import numpy as np
import torch

import pixfeed as pf

QUIET = {"accelerator": "cpu", "logger": False, "enable_progress_bar": False, "enable_model_summary": False}


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer, self.seen, self.scored = torch.nn.Linear(3, 1), [], []

    def training_step(self, batch):
        images, labels = batch
        self.seen.append([labels[batch.valid].tolist(), images.double().sum().item()])
        self.log("loss", loss := self.layer(images.mean((2, 3))).square().mean())
        return loss

    def validation_step(self, batch):
        self.scored += batch.indices.tolist()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


def loaders(data, **options):
    recipe = pf.Recipe(pf.RandomResizedCrop(8), pf.Normalize())
    return (
        pf.Loader(data, recipe, 2, shuffle=True, on_error="skip", **options),
        pf.Loader(data, recipe.for_eval(), 2, on_error="skip", **options),
    )


def main(folder):
    data = pf.open(sorted(map(str, folder.glob("*.jpg"))), labels=np.arange(13))
    found = {}
    for name, checkpoint in [("unbroken", None), ("resumed", folder / "step=6.ckpt")]:
        training, validation = loaders(data, to="torch")  # before there is any process group
        saving = lightning.pytorch.callbacks.ModelCheckpoint(folder, "{step}", every_n_train_steps=6, save_top_k=-1)
        trainer = lightning.Trainer(devices=2, max_epochs=2, callbacks=saving, num_sanity_val_steps=0, **QUIET)
        trainer.fit(model := Model(), training, validation, ckpt_path=checkpoint)
        found[name] = {"seen": model.seen, "scored": model.scored, "threads": training.threads}
    (folder / f"{trainer.global_rank}.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
