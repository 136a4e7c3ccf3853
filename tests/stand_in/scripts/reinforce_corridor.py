"""REINFORCE in a windy corridor."""

from collections import deque

import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical


class Corridor:
    length = 6

    def reset(self):
        self.pos, self.t = 1, 0
        return self.observe()

    def observe(self):
        return np.array([self.pos / self.length, self.t / 20])

    def step(self, action):
        wind = -1 if np.random.rand() < 0.1 else 0
        self.pos = max(0, self.pos + (1 if action else -1) + wind)
        self.t += 1
        won = self.pos >= self.length
        return self.observe(), (1.0 if won else -0.05), won or self.t >= 20


class Agent(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc1 = nn.Linear(2, 16)
        self.fc2 = nn.Linear(16, 2)

    def forward(self, x):
        return torch.softmax(self.fc2(torch.relu(self.fc1(x))), dim=1)

    def act(self, state):
        m = Categorical(self(torch.from_numpy(state).float().unsqueeze(0)))
        action = m.sample()
        return action.item(), m.log_prob(action)


np.random.seed(7)
torch.manual_seed(7)
env, agent = Corridor(), Agent()
optimizer = torch.optim.Adam(agent.parameters(), lr=0.02)
scores = deque(maxlen=5)

for episode in range(1, 21):
    state, done, log_probs, rewards = env.reset(), False, [], []
    while not done:
        action, log_prob = agent.act(state)
        state, reward, done = env.step(action)
        log_probs.append(log_prob)
        rewards.append(reward)
    scores.append(sum(rewards))
    G, returns = 0.0, deque()
    for r in reversed(rewards):
        G = r + 0.95 * G
        returns.appendleft(G)
    returns = torch.tensor(returns)
    returns = (returns - returns.mean()) / (returns.std() + 1e-8)
    loss = torch.cat([-lp * g for lp, g in zip(log_probs, returns)]).sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if episode % 2 == 0:
        print(f"Episode {episode}\tloss: {loss:.6f}\tscore: {np.mean(scores):.2f}")
