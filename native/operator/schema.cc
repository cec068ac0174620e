// The operator's arguments and outputs, as DALI and its Python API see them.
#include <string>
#include <vector>

#include "dali/pipeline/operator/op_schema.h"
#include "dali/pipeline/operator/op_spec.h"

namespace dali {
namespace {

int count_outputs(const OpSpec& spec) {
  std::vector<std::string> fields;
  spec.TryGetRepeatedArgument(fields, "fields");
  return std::max(1, static_cast<int>(fields.size())) +
         int{spec.GetArgument<bool>("return_index")} + int{spec.GetArgument<bool>("return_valid")};
}

constexpr const char* kIgnored = "Accepted for compatibility with `fn.readers.numpy`, and ignored.";

}  // namespace

DALI_SCHEMA(sampletrack__NumpyReader)
    .DocStr(R"(Reads NumPy data in a seeded order that gives every sample to exactly one shard in
every epoch, and that resumes on any number of shards.

There is one output for each field, then `index` and `valid` where they are asked for.)")
    .NumInput(0)
    .OutputFn(count_outputs)
    .MakeStateful()
    .AddOptionalArg<std::string>("file_root", "The folder that holds the data.", nullptr)
    .AddOptionalArg<std::vector<std::string>>("files", "The files, in index order.", nullptr)
    .AddOptionalArg<std::string>("file_list", "A text file with one name on each line.", nullptr)
    .AddOptionalArg<std::string>("file_filter", "The names to find; ``*.npy`` by default.", nullptr)
    .AddOptionalArg<std::vector<std::string>>(
        "fields", "One entry for each output: ``*_x.npy``, ``x.npy`` or ``*.npz:image``.", nullptr)
    .AddOptionalArg("rows", "Each file is a stack, and each of its rows is a sample.", false)
    .AddOptionalArg<int64_t>("seed", R"(The order's seed, which must be the same on every shard.
If it is left out, DALI derives it from the pipeline's seed.)",
                             nullptr)
    .AddOptionalArg<bool>("shuffle", "A new global order every epoch; on by default.", nullptr)
    .AddOptionalArg("shard_id", "The shard to read.", 0)
    .AddOptionalArg("num_shards", "The number of shards.", 1)
    .AddOptionalArg("return_index", "Adds an output with each sample's index.", false)
    .AddOptionalArg("return_valid", "Adds an output that is false for padding and masks.", false)
    .AddOptionalArg("pad_last_batch", "If false, the last batch is filled from the next epoch.",
                    true)
    .AddOptionalArg("drop_last", "Ends the epoch at its last whole global batch.", false)
    .AddOptionalArg("on_error", "``raise``, or ``mask`` to replace unreadable samples.", "raise")
    .AddOptionalArg("gds", "Whether the GPU backend uses cuFile: ``auto``, ``on``, ``off``.",
                    "auto")
    .AddOptionalArg<std::vector<int>>("roi_start", "The region's start.", nullptr, true)
    .AddOptionalArg<std::vector<int>>("roi_end", "The region's end.", nullptr, true)
    .AddOptionalArg<std::vector<int>>("roi_shape", "The region's shape.", nullptr, true)
    .AddOptionalArg<std::vector<float>>("rel_roi_start", "The start, from 0 to 1.", nullptr, true)
    .AddOptionalArg<std::vector<float>>("rel_roi_end", "The end, from 0 to 1.", nullptr, true)
    .AddOptionalArg<std::vector<float>>("rel_roi_shape", "The shape, from 0 to 1.", nullptr, true)
    .AddOptionalArg<std::vector<int>>("roi_axes", "The axes to cut; all by default.", nullptr)
    .AddOptionalArg<std::vector<int>>("roi_fields", "The positions in `fields` to cut.", nullptr)
    .AddOptionalArg("out_of_bounds_policy", "``error``, ``pad`` or ``trim_to_shape``.", "error")
    .AddOptionalArg("fill_value", "The value outside the array, with ``pad``.", 0.0F)
    .AddOptionalArg<bool>("shuffle_after_epoch", "Sets `shuffle`.", nullptr)
    .AddOptionalArg<bool>("random_shuffle", "Sets `shuffle`, for a single shard.", nullptr)
    .AddOptionalArg<int64_t>("shuffle_after_epoch_seed", "Sets `seed`.", nullptr)
    .AddOptionalArg("use_o_direct", "Reads past the page cache.", false)
    .AddOptionalArg("dont_use_mmap", "Never maps a file into memory.", false)
    .AddOptionalArg("prefetch_queue_depth", "Batches to read ahead; at least 2 are.", 1)
    .AddOptionalArg("cache_header_information", kIgnored, false)
    .AddOptionalArg("initial_fill", kIgnored, 1024)
    .AddOptionalArg("lazy_init", kIgnored, false)
    .AddOptionalArg("read_ahead", kIgnored, false)
    .AddOptionalArg("register_buffers", kIgnored, true)
    .AddOptionalArg("skip_cached_images", kIgnored, false)
    .AddOptionalArg("stick_to_shard", kIgnored, false)
    .AddOptionalArg("tensor_init_bytes", kIgnored, 1 << 20);

}  // namespace dali
