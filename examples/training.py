"""What the training examples share: their command line, the loop, and the loss curve."""

import argparse
from collections.abc import Iterable
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from tqdm import tqdm

import minigrad as mg
from minigrad import nn
from minigrad.utils.data import DataLoader


def command_line(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="train for only a few seconds")
    return parser


def train(
    model: nn.Module, batches: Iterable[Any], optimizer: mg.optim.Optimizer, steps: int
) -> list[float]:
    """Minimise cross-entropy, at a rate that falls to 0. Returns the loss at each step."""
    scheduler = mg.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    criterion, losses = nn.CrossEntropyLoss(), []
    model.train()
    for x, labels in (progress := tqdm(batches, total=steps, unit="step")):
        optimizer.zero_grad()
        loss = criterion(model(x), labels)
        loss.backward()
        optimizer.step()
        scheduler.step()
        losses.append(loss.item())
        progress.set_postfix(loss=f"{losses[-1]:.3f}", refresh=False)
    model.eval()
    return losses


def train_epochs(
    model: nn.Module, loader: DataLoader, optimizer: mg.optim.Optimizer, epochs: int
) -> list[float]:
    batches = (batch for _ in range(epochs) for batch in loader)
    return train(model, batches, optimizer, epochs * len(loader))


@mg.no_grad()
def held_out(model: nn.Module, x: mg.Tensor, labels: mg.Tensor) -> tuple[float, mg.Tensor]:
    """Print and return the accuracy, with the predictions."""
    predicted = model(x).argmax(1)
    accuracy = (predicted == labels).mean().item()
    print(f"Held-out accuracy: {accuracy:.2%} of {len(x)} samples")
    return accuracy, predicted


def plot_losses(panel: plt.Axes, losses: list[float]) -> None:
    width = max(len(losses) // 30, 1)
    smooth = np.convolve(losses, np.ones(width) / width, "valid")
    panel.plot(losses, color="C0", alpha=0.25, label="each batch")
    panel.plot(np.arange(len(smooth)) + (width - 1) / 2, smooth, color="C0", label="running mean")
    panel.set(title="Training loss", xlabel="step", ylabel="cross-entropy (nats)", ylim=0)
    panel.legend()


def plot_mistakes(
    name: str, losses: list[float], images: mg.Tensor, labels: mg.Tensor, predicted: mg.Tensor
) -> None:
    """Save the loss curve beside the first held-out images that the model gets wrong."""
    figure = plt.figure(figsize=(10, 3.8), layout="constrained")
    left, right = figure.subfigures(1, 2)
    plot_losses(left.subplots(), losses)
    right.suptitle("Held-out mistakes")
    panels = right.subplots(2, 4).ravel()
    for panel in panels:
        panel.axis("off")
    for panel, i in zip(panels, np.flatnonzero((predicted != labels).numpy()), strict=False):
        panel.imshow(images[i].numpy(), cmap="gray_r")
        panel.set_title(f"{labels[i]} read as {predicted[i]}", fontsize=10)
    save(figure, name)


def save(figure: plt.Figure, name: str) -> None:
    figure.savefig(f"{name}.png")
    print(f"Saved {name}.png")
