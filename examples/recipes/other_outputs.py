"""Looks for wrong labels in multi-label and segmentation data, with `Dynamics`.

Each sample is reduced to one number `z` that is positive where the model agrees with its labels,
and `margin` is then the mean of `z`. Where most voxels are background, average over the foreground
alone. `label` and `predicted` only say whether `z` was positive, so ignore any class names that the
report gives them.
"""

import torch

import dali_sampletrack as st


def update_with(dynamics: st.Dynamics, index: torch.Tensor, z: torch.Tensor) -> None:
    dynamics.update(index, torch.stack([torch.zeros_like(z), z], 1), torch.ones_like(index))


index, tags, voxels = torch.arange(2), st.Dynamics(2), st.Dynamics(2)

# Multi-label: the worst tag decides, so that one wrong tag stands out.
logits, targets = torch.tensor([[3.0, -2.0], [3.0, -2.0]]), torch.tensor([[1, 0], [1, 1]])
update_with(tags, index, (logits * (2 * targets.float() - 1)).amin(dim=1))
tags.commit()
assert tags.margin.tolist() == [2, -2]

# Segmentation, with logits of shape (batch, classes, ...): the mean of the voxels' margins.
logits, masks = torch.zeros(2, 3, 4, 4), torch.zeros(2, 4, 4, dtype=torch.uint8)
logits[:, 0], masks[1] = 1, 2
masks = masks.long()[:, None]  # with an axis where the classes are
own, best_other = logits.gather(1, masks), logits.scatter(1, masks, -torch.inf).amax(1, True)
update_with(voxels, index, (own - best_other).flatten(1).mean(dim=1))
voxels.commit()
assert voxels.margin.tolist() == [1, -1]
