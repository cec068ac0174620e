"""Random patches of NIfTI volumes, from a Python dataset whose workers are seeded per sample."""

from typing import Any

import nibabel
import numpy as np

import dali_sampletrack as st

nibabel.save(nibabel.Nifti1Image(np.ones((40, 50, 60), "float32"), np.eye(4)), "case.nii.gz")


class Patches:
    paths = ("case.nii.gz",) * 4

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> dict[str, Any]:
        volume = nibabel.load(self.paths[index]).dataobj
        x, y, z = (np.random.randint(extent - 15) for extent in volume.shape)
        return {"image": volume[x : x + 16, y : y + 16, z : z + 16], "target": [0.0, 1.0]}


loader = st.Iterator(st.Reader(st.Dataset.from_python(Patches()), batch_size=2, seed=7))
assert next(loader)["image"].shape == (2, 16, 16, 16)
