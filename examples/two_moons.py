"""An MLP that separates two interleaved half circles, from scikit-learn's make_moons."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons
from training import command_line, held_out, plot_losses, save, train_epochs

import minigrad as mg
from minigrad import nn
from minigrad.utils.data import DataLoader, TensorDataset

quick = command_line(__doc__).parse_args().quick
mg.manual_seed(0)
points, labels = map(mg.tensor, make_moons(1000, noise=0.2, random_state=0))
loader = DataLoader(TensorDataset(points[:700], labels[:700]), batch_size=100, shuffle=True)

model = nn.Sequential(nn.Linear(2, 16), nn.ReLU(), nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 2))
losses = train_epochs(model, loader, mg.optim.Adam(model.parameters(), 0.02), 20 if quick else 100)
accuracy, _ = held_out(model, points[700:], labels[700:])

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
plot_losses(left, losses)
grid = np.meshgrid(np.linspace(-1.6, 2.6, 200), np.linspace(-1.2, 1.7, 200))
with mg.no_grad():
    q = model(np.stack(grid, -1)).softmax(-1)[..., 1].numpy()
right.contourf(*grid, q, np.linspace(0, 1, 11), cmap="coolwarm", alpha=0.4)
right.contour(*grid, q, [0.5], colors="black")
right.scatter(*points[700:].numpy().T, c=labels[700:].numpy(), cmap="coolwarm", s=12)
right.set(title="The decision boundary, and the held-out points", xlabel="x₁", ylabel="x₂")
save(figure, "two_moons")
