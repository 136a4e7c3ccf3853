"""Transfer learning for beginners: pre-train on moons, freeze the base, tune a new head."""

import numpy as np
import torch
from torch import nn

RANDOM_SEED = 42
np.random.seed(RANDOM_SEED)
torch.manual_seed(RANDOM_SEED)
torch.cuda.manual_seed_all(RANDOM_SEED)
device = "cuda" if torch.cuda.is_available() else "cpu"
print(f"Using device: {device}")


# 1. Create the data and turn it into tensors
def make_moons(n_samples: int, shift: float):
    y = np.random.randint(0, 2, n_samples)
    angle = np.random.rand(n_samples) * np.pi
    X = np.c_[np.cos(angle) + y, np.sin(angle) * (1 - 2 * y) + 0.5 * y]
    X += shift + np.random.randn(n_samples, 2) * 0.1
    return torch.from_numpy(X).type(torch.float).to(device), torch.from_numpy(y).to(device)


# 2. Build a model
class MoonModel(nn.Module):
    def __init__(self, hidden_units: int = 16):
        super().__init__()
        self.features = nn.Sequential(
            nn.Linear(in_features=2, out_features=hidden_units),
            nn.PReLU(),
            nn.Linear(in_features=hidden_units, out_features=hidden_units),
            nn.LeakyReLU(),
        )
        self.classifier = nn.Linear(in_features=hidden_units, out_features=1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.classifier(self.features(x)).squeeze(dim=1)


# 3. Write the training loop
def train(model, X, y, epochs):
    loss_fn = nn.BCEWithLogitsLoss()
    optimizer = torch.optim.Adam(filter(lambda p: p.requires_grad, model.parameters()), lr=0.05)
    for epoch in range(epochs):
        y_logits = model(X)
        loss = loss_fn(y_logits, y.float())
        acc = torch.eq(torch.round(torch.sigmoid(y_logits)), y).sum().item() / len(y) * 100
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if epoch % 4 == 0:
            print(f"Epoch: {epoch} | loss: {loss:.6f} | Accuracy: {acc:.2f}%")


model_0 = MoonModel().to(device)
train(model_0, *make_moons(200, shift=0.0), epochs=16)

# 4. Freeze the base and replace the head
for param in model_0.features.parameters():
    param.requires_grad = False
model_0.classifier = nn.Sequential(
    nn.Dropout(p=0.1), nn.Linear(model_0.classifier.in_features, 1)
).to(device)
train(model_0, *make_moons(60, shift=0.3), epochs=12)

# 5. Evaluate, and peek at the features with a hook
activations = {}
handle = model_0.features.register_forward_hook(lambda m, i, out: activations.update(base=out))
X_test, y_test = make_moons(50, shift=0.3)
model_0.eval()
with torch.inference_mode():
    y_pred = (model_0(X_test) > 0).long()
handle.remove()
confusion = torch.zeros(2, 2, dtype=torch.int64)
for true, pred in zip(y_test, y_pred):
    confusion[true, pred] += 1
print(f"Confusion matrix:\n{confusion}\nFeature shape: {activations['base'].shape}")
