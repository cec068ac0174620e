"""A long listing is taken at several places at once, and misses nothing."""

import asyncio
import bisect
import hashlib

import pytest

import dali_sampletrack as st
from dali_sampletrack._cloud import listing
from dali_sampletrack._cloud.connection import Clients
from dali_sampletrack._cloud.faults import Failure, Unsupported

NAMES = {
    "padded": lambda i: f"{i:07}.npy",
    "unpadded": lambda i: f"sample_{i}.npy",
    "hashes": lambda i: hashlib.md5(b"%d" % i).hexdigest(),
    "classes": lambda i: f"n{1440764 + i // 1300 * 91237:08}/n{i // 1300}_{i}.JPEG",
    "cases": lambda i: f"case-{i // 2}{'-b' * (i % 7 == 0)}/{i % 2}é",
}


class Pages:
    """A server's pages, each of which takes one tick."""

    def __init__(self, keys, order, start_after="honoured"):
        self.keys, self.order, self.start_after = sorted(keys, key=order), order, start_after
        self.requests = 0

    async def persist(self, ask):
        return await ask(Clients(None, None, self, None))

    async def list(self, query):
        self.requests += 1
        await asyncio.sleep(0)
        at = int(query.get("continuation-token", 0))
        if after := query.get("start-after"):
            if self.start_after == "refused":
                raise Unsupported
            if self.start_after == "unanswered":
                await asyncio.Event().wait()
            if self.start_after == "honoured":
                at = bisect.bisect_right(self.keys, self.order(after), key=self.order)
        entry = "<Contents><Key>{}</Key><Size>1</Size><ETag>t</ETag></Contents>"
        text = "".join(map(entry.format, self.keys[at : at + 1000]))
        if at + 1000 < len(self.keys):
            text += f"<NextContinuationToken>{at + 1000}</NextContinuationToken>"
        return f"<ListBucketResult>{text}</ListBucketResult>".encode()


@pytest.mark.parametrize("order", [str, lambda key: key.split("/")], ids=["bytes", "folders"])
@pytest.mark.parametrize("kind", NAMES)
def test_every_key_is_listed_once_in_few_rounds(kind, order):
    names = [NAMES[kind](i) for i in range(100_000)]
    server = Pages([f"data/{name}" for name in names], order)

    async def race():
        task, ticks = asyncio.create_task(listing.list_all(server, "data/", 2**62)), 0
        while not task.done():
            ticks += 1
            await asyncio.sleep(0)
        return task.result(), ticks

    answer, ticks = asyncio.run(race())
    assert sorted(answer.body.decode().split("\0")[:-1:3]) == sorted(names)
    assert ticks < 70 and server.requests < 300, (ticks, server.requests)


@pytest.mark.parametrize("start_after", ["ignored", "refused", "unanswered"])
def test_a_server_that_cannot_start_in_the_middle_is_listed_from_the_start(start_after):
    names = [NAMES["padded"](i) for i in range(10_500)]
    server = Pages([f"data/{name}" for name in names], str, start_after)
    answer = asyncio.run(listing.list_all(server, "data/", 2**62))
    assert sorted(answer.body.decode().split("\0")[:-1:3]) == names
    assert server.requests < 25


@pytest.mark.parametrize("name", ["a//b", "a/./b", "a\tb", "a\x01b", "a&#x1;b"])
def test_a_key_that_no_file_could_have_is_named(name):
    with pytest.raises(Failure) as caught:
        asyncio.run(listing.list_all(Pages([f"data/{name}"], str), "data/", 2**62))
    assert repr(f"data/{name}") in caught.value.fault.cause


def test_on_a_real_server(bucket, tmp_path):
    for i in range(2300):
        (path := tmp_path / "data" / NAMES["cases"](i // 100 * 2)).mkdir(
            parents=True, exist_ok=True
        )
        (path / f"{i}.bin").write_bytes(b"1")
    there, here = (st.Dataset(root, dtype="u1") for root in (bucket.upload("data"), "data"))
    assert (len(there), there.fingerprint) == (2300, here.fingerprint)
