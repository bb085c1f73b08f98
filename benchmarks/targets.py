"""What each suite should reach. Every figure is a rival's time over sylvite's."""

import re
from collections.abc import Container
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Target:
    """Met by reaching every rival's figure, or else the limit's. Absent rivals do not count."""

    rivals: dict[str, float]
    limit: dict[str, float] = field(default_factory=dict)
    every_shape: bool = False  # Otherwise the geometric mean counts.

    def describe(self, present: Container[str]) -> str:
        def figures(goals: dict[str, float]) -> str:
            return " and ".join(
                f"{goal:g}x {name}" for name, goal in goals.items() if name in present
            )

        goals = " or ".join(filter(None, [figures(self.rivals), figures(self.limit)]))
        return f"{goals} on every shape" if self.every_shape else goals


def general_rule(limit: str, *peers: str) -> Target:
    return Target(dict.fromkeys(peers, 2.0), {limit: 0.85})


FLOAT_PEERS = ["onednn", "pytorch", "pytorch_nchw"]

# Patterns of suite/isa. A suite has the targets of every pattern that it matches.
TARGETS = [
    (r"binary_gemm.*/avx2", Target({"onednn_int8": 6, "pytorch_int8": 6})),
    (r"binary_gemm.*/avx2", Target({"numkong": 3})),
    (r"binary_gemm.*/avx512", Target({"onednn_int8": 5, "pytorch_int8": 5})),
    (r"binary_gemm.*/avx512", Target({"numkong": 2})),
    (r"binary_gemm/.*", Target({"popcount_limit": 0.9})),
    (r"binary_gemm/.*", Target({"two_threads": 1.8})),
    (r"binary_gemm/avx2", Target({"halide_alone": 1.3})),
    (r"binary_gemm_ragged/.*", Target({"whole_tiles": 0.83})),
    (
        r"(one_row(_plain|_transposed)?|one_column|pack_rows|pack_columns)/.*",
        Target({"read_limit": 0.85}),
    ),
    (r"pack_(rows|columns).*", general_rule("read_limit", "numpy")),
    (
        r"(avg|max)_pool(_nchw|_requantized|_unseen)?/.*",
        general_rule("read_limit", "onednn", "onednn_float", "pytorch", "onnxruntime"),
    ),
    (
        r"pool_(wide|dilated|divisor|frame)/.*",
        general_rule("read_limit", "pytorch", "pytorch_float"),
    ),
    (r"(avg|max)_pool(_nchw|_requantized)?/.*", Target({"pytorch_float": 1})),
    (r"avg_pool_threads/.*", Target({"two_threads": 1.8})),
    (r"(unfold|unwrap).*", Target({"pytorch": 8, "numpy": 2}, {"copy_limit": 0.85})),
    (r"(fold|wrap).*", Target({"pytorch": 4}, {"read_limit": 0.85})),
    (
        r"(reorder|permute|image_to_tensor).*",
        general_rule("copy_limit", "onednn", "pytorch", "onnxruntime", "opencv"),
    ),
    (r"resize/.*", Target({"opencv": 2})),
    (r"resize_(antialiased|types)/.*", general_rule("read_limit", "opencv", "pytorch")),
    (r"binary_conv(_bits|_float)?/.*", Target({"gemm_limit": 0.85})),
    (r"binary_conv_threads/.*", Target({"two_threads": 1.8})),
    (r"hamming.*", general_rule("read_limit", "faiss", "faiss_counting", "usearch")),
    (r"hamming_one_query/.*", Target({"read_limit": 0.85})),
    (r"hamming_batch/.*", Target({"gemm_limit": 0.85})),
    (r"hamming_(batch|radius_threads)/.*", Target({"two_threads": 1.8})),
    (r"hamming_in_cache/avx2", Target({"halide_alone": 1.3})),
    (r"hamming_beyond_cache/.*", Target({"faiss": 2}, {"read_limit": 0.85}, every_shape=True)),
    (r"hamming_own_masks/.*", Target({"unmasked": 0.85})),
    (r"hamming_multi_hash/.*", Target({"faiss_multi_hash": 2})),
    (r"rescored_batch/.*", Target({"faiss_pq": 3, "faiss_rabitq": 3}, every_shape=True)),
    (r"rescored_one_query/.*", Target({"faiss_pq": 1, "faiss_rabitq": 1}, every_shape=True)),
    (r"rescore/.*", Target({"numpy": 2})),
    (r"pack_bytes/.*", general_rule("read_limit", "numpy")),
    (r"quaternion_wide_.*", Target(dict.fromkeys(FLOAT_PEERS, 2), every_shape=True)),
    (
        r"quaternion_(headline|weight_grad|conv|input_grad|unseen|step)_double/.*",
        Target(dict.fromkeys(FLOAT_PEERS, 1)),
    ),
    (r"quaternion_headline_single/.*", Target(dict.fromkeys(FLOAT_PEERS, 3.5))),
    (
        r"quaternion_(weight_grad|conv|input_grad|unseen|step)_single/.*",
        general_rule("multiply_add_limit", *FLOAT_PEERS),
    ),
    (r"quaternion_threads/.*", Target({"two_threads": 1.8})),
    (r"network/.*", Target({"onnxruntime": 12})),
    (r"network/.*", Target({"onnxruntime": 5}, every_shape=True)),
    (r"network_(dense|batch)/.*", Target({"onnxruntime": 2})),
    (r"network_threads/.*", Target({"two_threads": 1.8})),
    (r"(imagenet|pixelwise)/.*", Target({"onnxruntime": 2, "openvino": 2})),
    (r"imagenet/.*", Target({"network_limit": 0.8})),
    (r"(imagenet|pixelwise)/.*", Target({"network_limit": 0.6}, every_shape=True)),
    (r"imagenet_int8/.*", Target({"onnxruntime_int8": 2, "openvino_int8": 2})),
    (r"imagenet_threads/.*", Target({"two_threads": 1.7})),
    (r"small_call/.*", Target({"two_threads": 1})),
    (r"tiny_call/.*", Target({"memcpy_16k": 1, "two_numpy_calls": 1})),
]

GPU_TARGETS = [
    (r"binary_gemm(_float)?/cuda", Target({"cublas_int8": 2})),
    # Writing the product alone can take longer than half of cuBLAS's time.
    (r"binary_gemm_(layers|unseen)/cuda", general_rule("copy_limit", "cublas_int8")),
    (r"one_row/cuda", Target({"copy_limit": 0.85})),
    (r"(?!binary_gemm|quaternion).*", general_rule("copy_limit", "pytorch")),
    (r"quaternion_(headline|weight_grad)_single/cuda", Target({"pytorch": 2, "pytorch_nchw": 2})),
    (r"quaternion_(conv|input_grad)_single/cuda", Target({"pytorch": 2, "pytorch_nchw": 2})),
    # These only say where sylvite stands: tensor cores keep 11 bits, and double sums 53.
    (r"quaternion_.*_single/cuda", Target({"pytorch_tf32": 1, "pytorch_nchw_tf32": 1})),
    (r"quaternion_(.*_double|step_single)/cuda", Target({"pytorch": 1, "pytorch_nchw": 1})),
    (r"tiny_call/cuda", Target({"torch_add": 1})),
]


def targets_of(suite: str, isa: str) -> list[Target]:
    targets = GPU_TARGETS if isa == "cuda" else TARGETS
    return [target for pattern, target in targets if re.fullmatch(pattern, f"{suite}/{isa}")]
