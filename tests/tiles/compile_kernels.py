"""Compile each kernel for Ampere and Hopper, which needs no GPU, and check its shared memory."""

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from handful.similarities import formula
from handful.tiles.cuda import kernels
from handful.tiles.cuda.tiles import TILING

MOST_SHARED = 99 * 1024  # for one block on sm_86 and sm_89, which have the least of those served
TYPES = dict.fromkeys(("A", "V"), "*fp16") | dict.fromkeys(("rate", "horizon"), "fp32")
TYPES |= dict.fromkeys(("height", "width", "count"), "i32") | {"words": "*i32"}
TYPES |= dict.fromkeys(("candidates", "targets"), "*i64")
TYPES |= dict.fromkeys(("a_scale", "v_scale", "unit"), "*fp64")

for kernel, own in [
    (kernels.gains, {"UNCOVERED": True, "PROFILE": formula.ROOT}),
    (kernels.gains, {"UNCOVERED": False, "PROFILE": formula.DECAY, "CLIPPED": True}),
    (kernels.live_bits, {"PROFILE": formula.STEP}),
    (kernels.matrix, {"PROFILE": formula.LINEAR, "PRODUCT": True}),
    (kernels.pair_losses, {"PROFILE": formula.SHALLOW, "BLOCK": 16}),
]:
    settings = {"D": 384, "PRODUCT": False, "CLIPPED": False} | TILING | own
    constants = {name: settings[name] for name in kernel.arg_names if name in settings}
    signature = {
        name: "constexpr" if name in constants else TYPES.get(name, "*fp32")
        for name in kernel.arg_names
    }
    # As at a launch, where torch's pointers are aligned: only then are loads pipelined.
    aligned = {
        (i,): [["tt.divisibility", 16]] for i, kind in enumerate(signature.values()) if "*" in kind
    }
    for capability in (80, 90):
        compiled = triton.compile(
            ASTSource(kernel, signature, constants, aligned),
            target=GPUTarget("cuda", capability, 32),
            options={name: TILING[name] for name in ("num_warps", "num_stages")},
        )
        shared = compiled.metadata.shared
        print(kernel.__name__, capability, shared)
        assert shared <= (MOST_SHARED if capability == 80 else 227 * 1024)
        assert kernel is kernels.pair_losses or "mma" in compiled.asm["ptx"]
