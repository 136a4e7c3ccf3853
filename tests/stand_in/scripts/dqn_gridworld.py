"""Double DQN with a dueling head and replay memory on a 4x4 grid."""

import copy
import math
import random
from collections import deque, namedtuple

import torch
import torch.nn.functional as F
from torch import nn, optim

random.seed(3)
torch.manual_seed(3)
BATCH_SIZE, GAMMA, TAU = 16, 0.9, 0.05
MOVES = [(0, 1), (1, 0), (0, -1), (-1, 0)]
Transition = namedtuple("Transition", "state action reward next_state done")


def encode(cell):
    return F.one_hot(torch.tensor([cell[0] * 4 + cell[1]]), num_classes=16).float()


def move(cell, action):
    cell = tuple(min(3, max(0, c + d)) for c, d in zip(cell, MOVES[action]))
    reward = {(3, 3): 1.0, (1, 2): -1.0}.get(cell, -0.02)
    return cell, reward, abs(reward) == 1.0


class QNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(16, 32)
        self.value = nn.Linear(32, 1)
        self.advantage = nn.Linear(32, len(MOVES))

    def forward(self, x):
        x = F.relu(self.body(x))
        adv = self.advantage(x)
        return self.value(x) + adv - adv.mean(dim=1, keepdim=True)


online = QNetwork()
target = copy.deepcopy(online).requires_grad_(False)
optimizer = optim.AdamW(online.parameters(), lr=3e-3, amsgrad=True)
memory = deque(maxlen=500)


def learn():
    batch = Transition(*zip(*random.sample(memory, BATCH_SIZE)))
    states, next_states = torch.cat(batch.state), torch.cat(batch.next_state)
    q = online(states).gather(1, torch.LongTensor(batch.action).unsqueeze(1)).squeeze(1)
    with torch.no_grad():
        best = online(next_states).argmax(1, keepdim=True)
        next_q = target(next_states).gather(1, best).squeeze(1)
        next_q[torch.tensor(batch.done, dtype=torch.bool)] = 0.0
    loss = F.smooth_l1_loss(q, torch.FloatTensor(batch.reward) + GAMMA * next_q)
    optimizer.zero_grad()
    loss.backward()
    torch.nn.utils.clip_grad_value_(online.parameters(), 1.0)
    optimizer.step()
    for tp, p in zip(target.parameters(), online.parameters()):
        tp.data.copy_(TAU * p.data + (1.0 - TAU) * tp.data)
    return loss.item()


cell = (0, 0)
for frame in range(1, 121):
    epsilon = 0.1 + 0.9 * math.exp(-frame / 60)
    if random.random() < epsilon:
        action = random.randrange(len(MOVES))
    else:
        with torch.no_grad():
            action = online(encode(cell)).max(1).indices.item()
    nxt, reward, done = move(cell, action)
    memory.append(Transition(encode(cell), action, reward, encode(nxt), done))
    cell = (0, 0) if done else nxt
    if len(memory) >= BATCH_SIZE and frame % 6 == 0:
        print(f"frame {frame:3d} | epsilon {epsilon:.2f} | loss {learn():.6f}")
print("greedy policy:", online(torch.eye(16)).argmax(1).view(4, 4).tolist())
