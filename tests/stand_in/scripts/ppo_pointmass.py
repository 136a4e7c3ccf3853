"""Single-file PPO with GAE for steering point masses to the origin."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn as nn
from torch.distributions.normal import Normal


@dataclass
class Args:
    seed: int = 1
    num_envs: int = 4
    num_steps: int = 16
    num_updates: int = 6
    lr: float = 3e-3
    gamma: float = 0.97
    lam: float = 0.95
    clip: float = 0.2


def layer_init(layer, gain=np.sqrt(2)):
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.constant_(layer.bias, 0.0)
    return layer


def mlp(n_out, gain):
    return nn.Sequential(
        layer_init(nn.Linear(2, 32)), nn.Tanh(), layer_init(nn.Linear(32, n_out), gain)
    )


class Agent(nn.Module):
    def __init__(self):
        super().__init__()
        self.actor, self.critic = mlp(2, 0.01), mlp(1, 1.0)
        self.logstd = nn.Parameter(torch.zeros(1, 2))

    def evaluate(self, x, action=None):
        mean = self.actor(x)
        pi = Normal(mean, self.logstd.expand_as(mean).exp())
        if action is None:
            action = pi.sample()
        return action, pi.log_prob(action).sum(1), pi.entropy().sum(1), self.critic(x).flatten()


if __name__ == "__main__":
    args = Args()
    np.random.seed(args.seed)
    torch.manual_seed(args.seed)
    torch.backends.cudnn.deterministic = True
    agent = Agent()
    optimizer = torch.optim.Adam(agent.parameters(), lr=args.lr, eps=1e-5)
    T, N = args.num_steps, args.num_envs
    obs, actions = torch.zeros((T, N, 2)), torch.zeros((T, N, 2))
    logps, rewards, values = torch.zeros((T, N)), torch.zeros((T, N)), torch.zeros((T + 1, N))

    for update in range(args.num_updates):
        optimizer.param_groups[0]["lr"] = args.lr * (1 - update / args.num_updates)
        pos = np.random.uniform(-1, 1, (N, 2))
        with torch.no_grad():
            for t in range(T):
                obs[t] = torch.Tensor(pos)
                action, logps[t], _, values[t] = agent.evaluate(obs[t])
                actions[t] = action
                pos = pos + 0.1 * np.clip(action.cpu().numpy(), -1, 1)
                rewards[t] = torch.tensor(-np.linalg.norm(pos, axis=1))
            values[T] = agent.critic(torch.Tensor(pos)).flatten()
            adv, gae = torch.zeros_like(rewards), 0
            for t in reversed(range(T)):
                delta = rewards[t] + args.gamma * values[t + 1] - values[t]
                adv[t] = gae = delta + args.gamma * args.lam * gae
        b_ret, b_adv = (adv + values[:-1]).reshape(-1), adv.reshape(-1)
        b_obs, b_act, b_logp = obs.reshape(-1, 2), actions.reshape(-1, 2), logps.reshape(-1)

        for _ in range(2):
            for mb in np.random.permutation(T * N).reshape(2, -1):
                _, logp, entropy, value = agent.evaluate(b_obs[mb], b_act[mb])
                ratio = (logp - b_logp[mb]).exp()
                a = (b_adv[mb] - b_adv[mb].mean()) / (b_adv[mb].std() + 1e-8)
                clipped = torch.clamp(ratio, 1 - args.clip, 1 + args.clip)
                pg_loss = -torch.min(a * ratio, a * clipped).mean()
                loss = pg_loss + 0.25 * ((value - b_ret[mb]) ** 2).mean() - 0.01 * entropy.mean()
                optimizer.zero_grad()
                loss.backward()
                nn.utils.clip_grad_norm_(agent.parameters(), 0.5)
                optimizer.step()
        print(
            f"update={update} loss={loss.item():.6f} policy_loss={pg_loss.item():.6f} "
            f"return={rewards.sum(0).mean().item():.3f}"
        )
