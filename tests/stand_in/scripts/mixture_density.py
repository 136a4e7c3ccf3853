"""Mixture density network for an inverse problem with several valid answers."""

import torch
import torch.distributions as D
from torch import nn


class MixtureDensityNetwork(nn.Module):
    """Maps x to a mixture of Gaussians over y.

    Args:
        hidden: Width of the hidden layer.
        components: Number of Gaussians.
    """

    def __init__(self, hidden=24, components=4):
        super().__init__()
        self.trunk = nn.Sequential(nn.Linear(1, hidden), nn.Tanh())
        self.logits = nn.Linear(hidden, components)
        self.loc = nn.Linear(hidden, components)
        self.scale = nn.Sequential(nn.Linear(hidden, components), nn.Softplus())

    def forward(self, x):
        h = self.trunk(x)
        return D.MixtureSameFamily(
            D.Categorical(logits=self.logits(h)),
            D.Normal(self.loc(h), self.scale(h) + 1e-3),
        )


def make_data(n):
    """Returns standardised samples of a wavy line with its axes swapped."""
    y = D.Uniform(-2.0, 2.0).sample((n,))
    x = y + 1.5 * torch.sin(3 * y) + torch.normal(0.0, 0.15, size=(n,))
    std, mean = torch.std_mean(x)
    return ((x - mean) / std).unsqueeze(-1), y


def main():
    torch.manual_seed(17)
    x, y = make_data(256)
    model = MixtureDensityNetwork()
    optimizer = torch.optim.NAdam(model.parameters(), lr=0.03)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, gamma=0.98)

    for iteration in range(1, 31):
        optimizer.zero_grad()
        loss = -model(x).log_prob(y).mean()
        assert torch.isfinite(loss), "training diverged"
        loss.backward()
        optimizer.step()
        scheduler.step()
        if iteration % 5 == 0:
            print(f"iteration {iteration}: loss={loss.item():.6f}")

    with torch.no_grad():
        predictive = model(torch.tensor([[-1.0], [0.0], [1.0]]))
        bands = torch.quantile(predictive.sample((200,)), torch.tensor([0.1, 0.9]), dim=0)
    for mean, (low, high) in zip(predictive.mean, bands.T):
        print(f"mean {mean:+.3f}, 80% interval [{low:+.3f}, {high:+.3f}]")


if __name__ == "__main__":
    main()
