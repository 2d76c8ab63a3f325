"""An O2U-Net or DST epoch as a plain PyTorch loop: float32, per-image transforms, a DataLoader.

python loops.py o2u|dst IMAGES.npz

Prints the seconds and the mean loss of the last of two epochs. Only the networks are o2u's.
"""

import json
import os
import sys
import time

import numpy as np
import timm
import torch
from PIL import Image
from sklearn.mixture import GaussianMixture
from torch.nn import functional
from torchvision import transforms

import o2utui.core.models.networks  # noqa: F401

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
PLAIN = transforms.Compose([transforms.ToTensor(), transforms.Normalize([0.48] * 3, [0.23] * 3)])
AUGMENT = transforms.Compose(
    [transforms.RandomCrop(32, 4), transforms.RandomHorizontalFlip(), PLAIN]
)


class Images(torch.utils.data.Dataset):
    def __init__(self, images, labels, transform):
        self.images, self.labels, self.transform = images, labels, transform

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        return self.transform(Image.fromarray(self.images[index])), self.labels[index], index


def loader(images, labels, batch, train):
    # On a CPU, loader processes only take cores from the network.
    workers = min(8, len(os.sched_getaffinity(0))) if DEVICE == "cuda" else 0
    data = Images(images, labels, AUGMENT if train else PLAIN)
    return torch.utils.data.DataLoader(
        data,
        batch,
        train,
        num_workers=workers,
        pin_memory=bool(workers),
    )


def network(name, rate):
    model = timm.create_model(name, num_classes=10).to(DEVICE)
    return model, torch.optim.SGD(model.parameters(), rate, momentum=0.9, weight_decay=5e-4)


def update(optimiser, loss):
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()


def o2u_epochs(images, labels):
    (model, optimiser), batches = network("o2u_cnn9", 0.005), loader(images, labels, 16, True)
    while True:
        recorded = np.zeros(len(labels))
        for inputs, targets, indices in batches:
            losses = functional.cross_entropy(
                model(inputs.to(DEVICE)), targets.to(DEVICE), reduction="none"
            )
            for index, loss in zip(indices, losses, strict=True):
                recorded[index] = loss.item()
            update(optimiser, losses.mean())
        yield recorded.mean()


@torch.no_grad()
def divide(model, batches):
    model.eval()
    points = np.zeros((len(batches.dataset), 2))
    for inputs, targets, indices in batches:
        losses = -model(inputs.to(DEVICE)).log_softmax(1)
        given, best = losses.gather(1, targets.to(DEVICE)[:, None])[:, 0], losses.amin(1)
        for place, index in enumerate(indices):
            points[index] = given[place].item(), best[place].item()
    points = (points - points.min(0)) / np.ptp(points, axis=0)
    means = [[0, 0], [1, 0], [0.5, 0.5]]
    mixture = GaussianMixture(3, means_init=means, reg_covar=5e-4, tol=20 / len(points))
    return torch.tensor(
        mixture.fit(points).predict_proba(points), dtype=torch.float32, device=DEVICE
    )


def dst_epochs(images, labels):
    pair = [network("o2u_preact_resnet18", 0.02) for _ in range(2)]
    training, evaluation = loader(images, labels, 128, True), loader(images, labels, 128, False)
    while True:
        divisions = [divide(model, evaluation) for model, _ in pair]
        for (model, optimiser), (peer, _), division in zip(
            pair, pair[::-1], divisions[::-1], strict=True
        ):
            model.train()
            peer.eval()
            losses = []
            for inputs, given, indices in training:
                inputs, given = inputs.to(DEVICE), functional.one_hot(given.to(DEVICE), 10).float()
                with torch.no_grad():
                    guess = (model(inputs).softmax(1) + peer(inputs).softmax(1)) / 2
                w_r, w_prd, _ = division[indices].T
                share = torch.where(
                    w_r >= 0.5, 1 - w_r, w_prd.where(w_prd >= 0.5, torch.rand_like(w_r))
                )
                targets = functional.normalize(given.lerp(guess, share[:, None]) ** 2, p=1)
                weight, order = 0.5 + abs(np.random.beta(4, 4) - 0.5), torch.randperm(len(inputs))
                logits = model(inputs[order].lerp(inputs, weight))
                loss = functional.cross_entropy(logits, targets[order].lerp(targets, weight))
                update(optimiser, loss + (0.1 * (0.1 / logits.softmax(1).mean(0)).log()).sum())
                losses.append(loss.item())
        yield np.mean(losses)


if __name__ == "__main__":
    torch.backends.cudnn.benchmark = True
    with np.load(sys.argv[2]) as file:
        epochs = {"o2u": o2u_epochs, "dst": dst_epochs}[sys.argv[1]](file["images"], file["labels"])
    next(epochs)
    began = time.perf_counter()
    loss = next(epochs)
    print(json.dumps({"seconds": time.perf_counter() - began, "loss": loss}))
