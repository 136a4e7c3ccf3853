"""MNIST-style convolutional classifier with command-line options, on made-up digits."""

import argparse
import os
import tempfile

import torch
import torch.nn as nn
import torch.nn.functional as F
import torch.optim as optim
from torch.optim.lr_scheduler import StepLR


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(1, 4, kernel_size=5)
        self.conv2 = nn.Conv2d(4, 8, kernel_size=5)
        self.drop = nn.Dropout2d(0.1)
        self.fc1 = nn.Linear(128, 32)
        self.fc2 = nn.Linear(32, 10)

    def forward(self, x):
        x = F.max_pool2d(F.relu(self.conv1(x)), 2)
        x = F.max_pool2d(F.relu(self.drop(self.conv2(x))), 2)
        return F.log_softmax(self.fc2(F.relu(self.fc1(torch.flatten(x, 1)))), dim=1)


def fake_digits(glyphs, n):
    targets = torch.randint(10, (n,))
    pixels = (glyphs[targets] * 200 + torch.rand(n, 1, 28, 28) * 55).to(torch.uint8)
    return torch.utils.data.TensorDataset(pixels.float().div(255).sub(0.4).div(0.4), targets)


def test(model, device, loader):
    model.eval()
    total, correct, n = 0, 0, len(loader.dataset)
    with torch.no_grad():
        for data, target in loader:
            output, target = model(data.to(device)), target.to(device)
            total += F.nll_loss(output, target, reduction="sum").item()
            pred = output.argmax(dim=1, keepdim=True)
            correct += pred.eq(target.view_as(pred)).sum().item()
    print(f"Test: average loss {total / n:.6f}, accuracy {correct}/{n}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch-size", type=int, default=32, metavar="N")
    parser.add_argument("--epochs", type=int, default=3, metavar="N")
    parser.add_argument("--lr", type=float, default=1.0)
    parser.add_argument("--gamma", type=float, default=0.8)
    parser.add_argument("--no-accel", action="store_true")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()

    torch.manual_seed(args.seed)
    if not args.no_accel and torch.cuda.is_available():
        device = torch.device("cuda")
    elif not args.no_accel and torch.backends.mps.is_available():
        device = torch.device("mps")
    else:
        device = torch.device("cpu")

    glyphs = F.interpolate(torch.bernoulli(torch.full((10, 1, 7, 7), 0.35)), scale_factor=4)
    kwargs = {"batch_size": args.batch_size, "pin_memory": device.type == "cuda"}
    train_loader = torch.utils.data.DataLoader(fake_digits(glyphs, 192), shuffle=True, **kwargs)
    test_loader = torch.utils.data.DataLoader(fake_digits(glyphs, 64), **kwargs)
    model = Net().to(device)
    optimizer = optim.Adadelta(model.parameters(), lr=args.lr)
    scheduler = StepLR(optimizer, step_size=1, gamma=args.gamma)

    for epoch in range(1, args.epochs + 1):
        model.train()
        for i, (data, target) in enumerate(train_loader):
            optimizer.zero_grad()
            loss = F.nll_loss(model(data.to(device)), target.to(device))
            loss.backward()
            optimizer.step()
            if i % 3 == 0:
                print(f"Epoch {epoch} [{i * len(data)}/192]\tloss: {loss.item():.6f}")
        test(model, device, test_loader)
        scheduler.step()

    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "digits.pt")
        torch.save(model.state_dict(), path)
        restored = Net().to(device)
        restored.load_state_dict(torch.load(path, map_location=device, weights_only=True))
    test(restored, device, test_loader)


if __name__ == "__main__":
    main()
