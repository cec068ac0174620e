"""Recordings beside their transcripts from a manifest, padded to the longest in the batch."""

import wave
from typing import Any

from nvidia.dali import fn, pipeline_def

import dali_sampletrack as st

st.load_plugin()
with wave.open("hello.wav", "wb") as file:
    file.setparams((1, 2, 16000, 0, "NONE", ""))
    file.writeframes(bytes(1600))
manifest = [{"audio_filepath": "hello.wav", "text": "hello"}]  # map(json.loads, open(...))

sounds = st.Dataset.from_files(files=[line["audio_filepath"] for line in manifest], fields=["*"])
speech = st.Dataset.zip([sounds, st.Dataset.from_python([line["text"] for line in manifest])])


@pipeline_def(batch_size=1, num_threads=2, device_id=None)
def listen() -> Any:
    encoded, text = fn.sampletrack.reader(speech, seed=7)
    return fn.decoders.audio(encoded, downmix=True)[0], text


batch = next(st.Iterator(listen(), ["audio", "text"], pad=["audio"], ragged=["text"]))
assert batch["audio"].shape == (1, 800) and bytes(batch["text"][0]).decode() == "hello"
