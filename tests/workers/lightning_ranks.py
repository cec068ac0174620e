"""Lightning DDP under torchrun: `lightning_ranks.py FOLDER save|resume RANKS [CHECKPOINT ...]`."""

import sys
from pathlib import Path

from workers.lightning_model import EVALUATED, Model, SaveEverywhere, evaluate, make_trainer
from workers.regression import SEED, refusal, write_result

folder, task, world = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])
data = folder / "data"


def ddp(*callbacks):
    return make_trainer(*callbacks, strategy="ddp", devices=world, limit_val_batches=1.0)


def report(name, trainer, model):
    result = {"seen": model.seen, "outcome": model.outcome()}
    write_result(folder, name, trainer.global_rank, result)


if task == "save":
    # These two are built before Lightning has started its process group.
    trainer = ddp(SaveEverywhere(folder))
    rank = trainer.global_rank
    model, odd = Model(data), Model(data, seed=SEED + rank)
    model.build_loader(rank, trainer.world_size)
    odd.build_loader(rank, trainer.world_size)

    trainer.fit(model)
    report("whole", trainer, model)
    errors = {
        "seed": refusal(ddp().fit, odd, ckpt_path=folder / "6-batch.ckpt"),
        "unsharded": refusal(ddp().fit, Model(data, shard_id=0, num_shards=1)),
    }
    write_result(folder, "errors", rank, errors)
    for size in EVALUATED:
        write_result(folder, f"evaluated-{size}", rank, evaluate(ddp(), folder, size, 4))
    write_result(folder, "evaluated alone", rank, evaluate(ddp(), folder, 3, 1))
else:
    for name in sys.argv[4:]:
        trainer, model = ddp(), Model(data)
        trainer.fit(model, ckpt_path=folder / f"{name}.ckpt")
        report(name, trainer, model)
