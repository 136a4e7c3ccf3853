"""Collaborative filtering with biased matrix factorisation and early stopping."""

import numpy as np
import torch
from torch import nn

rng = np.random.RandomState(21)
torch.manual_seed(21)

# %% Make up some ratings
n_users, n_movies = 30, 25
taste = rng.randn(n_users, 2) @ rng.randn(2, n_movies)
u, m = np.where(rng.rand(n_users, n_movies) < 0.6)
stars = np.clip(np.round(3 + taste[u, m]), 1, 5)
users, movies = torch.tensor(u), torch.tensor(m)
ratings = torch.tensor(stars, dtype=torch.float32)
valid_idx, train_idx = torch.randperm(len(ratings)).tensor_split([80])


# %% The model
class DotProductBias(nn.Module):
    def __init__(self, n_factors=4):
        super().__init__()
        self.user, self.movie = nn.Embedding(n_users, n_factors), nn.Embedding(n_movies, n_factors)
        self.user_bias, self.movie_bias = nn.Embedding(n_users, 1), nn.Embedding(n_movies, 1)
        for emb in self.children():
            nn.init.trunc_normal_(emb.weight, std=0.1)

    def forward(self, u, m):
        score = (self.user(u) * self.movie(m)).sum(dim=1, keepdim=True)
        score += self.user_bias(u) + self.movie_bias(m)
        return score.squeeze().sigmoid() * 5 + 0.5


# %% Train
model, mse = DotProductBias(), nn.MSELoss()
opt = torch.optim.Adagrad(model.parameters(), lr=0.2, weight_decay=1e-4)
best, best_state, bad_epochs = float("inf"), None, 0
for epoch in range(8):
    for idx in train_idx[torch.randperm(len(train_idx))].chunk(3):
        loss = mse(model(users[idx], movies[idx]), ratings[idx])
        opt.zero_grad()
        loss.backward()
        opt.step()
    with torch.no_grad():
        val = float(mse(model(users[valid_idx], movies[valid_idx]), ratings[valid_idx]))
    print(f"epoch {epoch}  train loss {loss.item():.6f}  valid loss {val:.6f}")
    bad_epochs += 1
    if val < best:
        best, bad_epochs = val, 0
        best_state = {k: v.clone() for k, v in model.state_dict().items()}
    if bad_epochs == 4:
        break

# %% Which movies are like movie 0?
model.load_state_dict(best_state)
factors = model.movie.weight.detach()
similarity = nn.CosineSimilarity(dim=1)(factors, factors[0][None])
print("most similar:", similarity.argsort(descending=True)[1:4])
