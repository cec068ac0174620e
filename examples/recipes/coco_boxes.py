"""Pictures beside their boxes and classes from a COCO annotation file."""

import os
from typing import Any

from nvidia.dali import fn, pipeline_def
from PIL import Image

import dali_sampletrack as st

st.load_plugin()
os.makedirs("pictures", exist_ok=True)
for number in range(2):
    Image.new("RGB", (80, 60)).save(f"pictures/{number}.png")

coco = {  # json.load(open("instances_train2017.json"))
    "images": [{"id": 9, "file_name": "0.png"}, {"id": 4, "file_name": "1.png"}],
    "annotations": [{"image_id": 4, "bbox": [1.5, 2, 30, 20], "category_id": 18}],
}
targets = {image["id"]: {"boxes": [], "classes": []} for image in coco["images"]}
for one in coco["annotations"]:
    targets[one["image_id"]]["boxes"].append(one["bbox"])
    targets[one["image_id"]]["classes"].append(one["category_id"])
names = [image["file_name"] for image in coco["images"]]
pictures = st.Dataset.from_files("pictures", files=names, fields=["*"])
detection = st.Dataset.zip([pictures, st.Dataset.from_python(list(targets.values()))])


@pipeline_def(batch_size=2, num_threads=2, device_id=None)
def detect() -> Any:
    encoded, boxes, classes = fn.sampletrack.reader(detection, shuffle=False)
    return fn.decoders.image(encoded), boxes, classes


batch = next(st.Iterator(detect(), ["x", "boxes", "classes"], ragged=["boxes", "classes"]))
assert [boxes.shape for boxes in batch["boxes"]] == [(0, 4), (1, 4)]
