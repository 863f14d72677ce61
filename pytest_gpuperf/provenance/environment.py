"""What can change a kernel's speed without being in any file: torch's global flags, and environment variables."""

import contextlib
import functools
import os
import re
import sys
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from .. import secrets

_RELEVANT = re.compile(
    r"(PY)?TORCH|CUDA|CUBLAS|CUDNN|NVIDIA_TF32|ATEN|TRITON|NCCL|HIPBLAS|ROCBLAS|MIOPEN|FBGEMM"
    r"|(G?OMP|KMP|MKL|MKLDNN|ONEDNN|DNNL|OPENBLAS)_"
)
_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASS(W|PHRASE|$)|PWD|KEY|CRED|AUTH|COOKIE")
_SECRET_OR_PATH = re.compile(r"[/\\@]|[A-Za-z0-9]{16}|[0-9a-f]{12}")
_OF_THE_MACHINE = re.compile(
    r"TORCHELASTIC_|FBGEMM_REPORT|VISIBLE_DEVICES|DEVICE_ORDER"
    r"|(HOME|DIR|PATH|ROOT|VERSION|_(FILE|ID|URL|HOST|ADDR|PORT|USER|IFNAME|HCA|NUMBER))$"
)
_SET_BY_LIBRARIES = {
    "CUDA_MODULE_LOADING",
    "KMP_DUPLICATE_LIB_OK",
    "KMP_INIT_AT_FORK",
    "MKL_SERVICE_FORCE_INTEL",
    "TORCH_NCCL_ASYNC_ERROR_HANDLING",
    "TORCH_WARM_POOL",
    "TRITON_CACHE_MANAGER",
}
"""Whether these are set depends on which tests have run."""


class _Flag(NamedTuple):
    get: Callable[[], object]
    set: Callable[[Any], object]


def variables() -> dict[str, str]:
    """None that may hold a secret, or that differs between machines or runs which are equally fast."""
    values = {name: os.environ[name] for name in sorted(filter(_matters, os.environ))}
    return {name: value for name, value in values.items() if not _SECRET_OR_PATH.search(value)}


def stored(given: Mapping[str, str]) -> dict[str, str]:
    """Variables as they may be kept in a file."""
    known = secrets.known() if given else ()
    return {name: secrets.with_digest(secrets.concealed(name, text, known), text) for name, text in given.items()}


@functools.cache
def _matters(name: str) -> bool:
    is_left_out = name in _SET_BY_LIBRARIES or _SECRET_NAME.search(name) or _OF_THE_MACHINE.search(name)
    return bool(_RELEVANT.match(name) and not is_left_out)


def flags() -> dict[str, str]:
    """Those that this version of torch has, as they stand in this thread."""
    return {name: str(flag.get()) for name, flag in _flags().items()}


def flag(name: str) -> object:
    return _flags()[name].get()


def set_flags(wanted: Mapping[str, str]) -> None:
    """Make this process match. Names that this torch lacks, and those of variables, are passed over."""
    wanted = {**flags(), **wanted}  # Setting one can change others, which are then put back.
    for name, each in _flags().items():
        if str(each.get()) != wanted[name]:
            with warnings.catch_warnings(), contextlib.suppress(RuntimeError):  # It may not suit this machine.
                warnings.simplefilter("ignore")
                each.set({"True": True, "False": False}.get(wanted[name], wanted[name]))


@functools.cache
def _flags() -> dict[str, _Flag]:
    """In the order in which they must be set."""
    import torch

    cuda = torch.backends.cuda
    found = _precision_flags(torch)
    for name in (
        "cuda.matmul.allow_fp16_reduced_precision_reduction",
        "cuda.matmul.allow_bf16_reduced_precision_reduction",
        "cuda.matmul.allow_fp16_accumulation",
        "cudnn.enabled",
        "cudnn.benchmark",
        "cudnn.deterministic",
        "mkldnn.enabled",
        "mkldnn.deterministic",
    ):
        with contextlib.suppress(AttributeError):
            found[name] = _backend_flag(torch, name)
    for kind in ("flash", "mem_efficient", "math", "cudnn"):
        name = f"{kind}_sdp_enabled"
        found[name] = _Flag(getattr(cuda, name), getattr(cuda, f"enable_{kind}_sdp"))
    return found | {
        "deterministic_algorithms": _Flag(
            torch.get_deterministic_debug_mode, lambda mode: torch.set_deterministic_debug_mode(int(mode))
        ),
        "num_threads": _Flag(torch.get_num_threads, lambda count: torch.set_num_threads(int(count))),
        "default_dtype": _Flag(torch.get_default_dtype, lambda name: torch.set_default_dtype(_dtype(torch, name))),
        "grad_enabled": _Flag(torch.is_grad_enabled, torch.set_grad_enabled),
        "anomaly_enabled": _Flag(torch.is_anomaly_enabled, torch.set_anomaly_enabled),
        "flush_denormal": _Flag(lambda: sys.float_info.min / 2 == 0, torch.set_flush_denormal),
        "autocast.cpu": _autocast_flag(torch, "cpu"),
        "autocast.cuda": _autocast_flag(torch, "cuda"),
    }


def _precision_flags(torch: Any) -> dict[str, _Flag]:
    """From torch 2.9, reading the older TF32 flags may warn or raise, so they are worked out from the newer ones.

    They are still set, and first, so that the project's own code can read them in a helper.
    """
    if not hasattr(torch.backends, "fp32_precision"):
        return {
            "float32_matmul_precision": _Flag(torch.get_float32_matmul_precision, torch.set_float32_matmul_precision),
            "cudnn.allow_tf32": _backend_flag(torch, "cudnn.allow_tf32"),
        }

    def precision(operators: str) -> _Flag:
        flag = _backend_flag(torch, f"{operators}.fp32_precision")
        return flag._replace(get=lambda: "ieee" if flag.get() == "none" else flag.get())

    newer = {each: precision(each) for each in ("cuda.matmul", "cudnn.conv", "mkldnn.matmul", "mkldnn.conv")}

    def matmul_precision() -> str:
        if newer["mkldnn.matmul"].get() == "bf16":
            return "medium"
        return "high" if newer["cuda.matmul"].get() == "tf32" else "highest"

    return {
        "float32_matmul_precision": _Flag(matmul_precision, torch.set_float32_matmul_precision),
        "cudnn.allow_tf32": _Flag(
            lambda: newer["cudnn.conv"].get() == "tf32", functools.partial(setattr, torch.backends.cudnn, "allow_tf32")
        ),
        "mkldnn.matmul.fp32_precision": newer["mkldnn.matmul"],
        "mkldnn.conv.fp32_precision": newer["mkldnn.conv"],
    }


def _backend_flag(torch: Any, name: str) -> _Flag:
    """Raises ``AttributeError`` if this torch has no such flag."""
    *path, attribute = name.split(".")
    holder = functools.reduce(getattr, path, torch.backends)
    getattr(holder, attribute)
    return _Flag(functools.partial(getattr, holder, attribute), functools.partial(setattr, holder, attribute))


def _autocast_flag(torch: Any, device: str) -> _Flag:
    def set_to(dtype: str | bool) -> None:
        torch.set_autocast_enabled(device, bool(dtype))
        if isinstance(dtype, str):
            torch.set_autocast_dtype(device, _dtype(torch, dtype))

    return _Flag(lambda: torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device), set_to)


def _dtype(torch: Any, name: str) -> Any:
    return getattr(torch, name.removeprefix("torch."))
