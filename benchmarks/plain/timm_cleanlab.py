"""The whole job without o2u: timm embeddings in float32, then cleanlab.

python timm_cleanlab.py TABLE.csv|EMBEDDINGS.npz [--weights FILE]

The table has `path`, `label` and `truth`; the .npz has `embeddings`, `labels` and `truth`.
"""

import argparse
import csv
import json
import os
from pathlib import Path

import numpy as np
from cleanlab.filter import find_label_issues
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import normalize

BACKBONE = "vit_small_patch14_dinov2.lvd142m"


def embed(paths, weights):
    import timm
    import torch
    from PIL import Image

    device = "cuda" if torch.cuda.is_available() else "cpu"
    overlay = {"file": weights} if weights else None
    model = timm.create_model(
        BACKBONE, True, num_classes=0, img_size=224, pretrained_cfg_overlay=overlay
    )
    model = model.eval().to(device)
    config = timm.data.resolve_model_data_config(model) | {"input_size": (3, 224, 224)}
    transform = timm.data.create_transform(**config)

    class Photos(torch.utils.data.Dataset):
        def __len__(self):
            return len(paths)

        def __getitem__(self, index):
            return transform(Image.open(paths[index]).convert("RGB"))

    workers = min(8, len(os.sched_getaffinity(0)))
    loader = torch.utils.data.DataLoader(
        Photos(), 128 if device == "cuda" else 32, num_workers=workers, pin_memory=device == "cuda"
    )
    with torch.inference_mode():
        return torch.cat([model(batch.to(device)).cpu() for batch in loader]).numpy()


def held_out_probabilities(embeddings, labels):
    classifier = LogisticRegression(max_iter=1000)
    features = normalize(embeddings.astype(np.float32))
    return cross_val_predict(classifier, features, labels, cv=5, method="predict_proba")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--weights")
    options = parser.parse_args()
    if options.data.suffix == ".npz":
        with np.load(options.data) as file:
            embeddings, given, truth = file["embeddings"], file["labels"], file["truth"]
    else:
        with options.data.open() as file:
            rows = list(csv.DictReader(file))
        given, truth = (np.array([row[key] for row in rows]) for key in ("label", "truth"))
        embeddings = embed([options.data.parent / row["path"] for row in rows], options.weights)
    labels = np.unique(given, return_inverse=True)[1]
    flagged = find_label_issues(labels, held_out_probabilities(embeddings, labels))
    print(json.dumps({"flagged": int(flagged.sum()), "f1": f1_score(given != truth, flagged)}))


if __name__ == "__main__":
    main()
