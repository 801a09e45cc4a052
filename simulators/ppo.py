"""Proximal policy optimisation, for M independent networks at once.

A network maps inputs `[M, n, F]` to scores `[M, n, A]` and values `[M, n]`, and each member has weights of its own.
"""

from dataclasses import dataclass, fields

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Settings:
    episodes: int = 1024  # played for each member between updates
    batch: int = 1024  # decisions in one step of the optimiser
    epochs: int = 2
    learning_rate: float = 0.004
    annealed: bool = True  # whether the learning rate and the entropy bonus fall to 0 by the end
    discount: float = 0.997
    trace: float = 0.8  # the lambda of generalised advantage estimation
    clip: float = 0.2
    entropy: float = 0.02


@dataclass(frozen=True)
class Experience:
    """`[M, n, ...]`. Members make different numbers of decisions, and `real` marks those that are not padding."""

    inputs: Tensor
    moves: Tensor
    log_chances: Tensor
    advantages: Tensor
    returns: Tensor
    real: Tensor

    @classmethod
    def joined(cls, parts: list["Experience"]) -> "Experience":
        return cls(*(torch.cat([getattr(part, field.name) for part in parts], 1) for field in fields(cls)))

    def at(self, columns: Tensor) -> "Experience":
        return Experience(*(getattr(self, field.name).index_select(1, columns) for field in fields(self)))


def advantages(rewards: Tensor, values: Tensor, settings: Settings) -> Tensor:
    """Of whole episodes `[T, N]`, whose rewards and values are 0 after their last decision."""
    surprises = rewards - values
    surprises[:-1] += settings.discount * values[1:]
    for step in reversed(range(len(rewards) - 1)):
        surprises[step] += settings.discount * settings.trace * surprises[step + 1]
    return surprises


class PPO:
    def __init__(self, network: nn.Module, settings: Settings) -> None:
        self.network, self.settings = network, settings
        self.optimiser = torch.optim.Adam(network.parameters(), settings.learning_rate, (0.9, 0.99), 1e-6, fused=True)

    def update(self, experience: Experience, progress: float, generator: torch.Generator) -> None:
        """Learn from one round of play, `progress` of the way through training."""
        left, n = 1 - progress * self.settings.annealed, experience.real.shape[1]
        self.optimiser.param_groups[0]["lr"] = self.settings.learning_rate * left
        for _ in range(self.settings.epochs):
            order = torch.randperm(n, generator=generator, device=generator.device)
            for columns in order.tensor_split(max(1, round(n / self.settings.batch))):
                self.optimiser.zero_grad()
                self.loss(experience.at(columns), self.settings.entropy * left).backward()
                self.optimiser.step()

    def loss(self, seen: Experience, entropy_bonus: float) -> Tensor:
        """Summed over the members, so that each one's gradient is what it would be alone."""
        scores, values = self.network(seen.inputs)
        log_chances, weight = scores.log_softmax(-1), seen.real / seen.real.sum(1, keepdim=True).clamp(min=1)
        advantage = seen.advantages - (weight * seen.advantages).sum(1, keepdim=True)
        advantage = advantage / ((weight * advantage.square()).sum(1, keepdim=True).sqrt() + 1e-6)
        ratio = (log_chances.gather(-1, seen.moves[..., None])[..., 0] - seen.log_chances).exp()
        gain = torch.minimum(ratio * advantage, ratio.clamp(1 - self.settings.clip, 1 + self.settings.clip) * advantage)
        entropy = -(log_chances.exp() * log_chances).sum(-1)
        return (weight * ((values - seen.returns).square() - gain - entropy_bonus * entropy)).sum()
