"""C for each function of NVIDIA's libraries that ``native/`` does not write out, so that no call reaches a real one."""

import re
from collections.abc import Iterable

_NOT_SUPPORTED = {"cublas": 15, "cudnn": 3000, "cufft": 16, "cusolver": 9, "cusparse": 10, "curand": 203, "nccl": 5}
_OURS = re.compile(
    r"(__)?cuda[A-Z]\w+|cu[A-Z]\w+|(cublas|cudnn|cufft|cusolver|cusparse|curand|cupti|nccl|nvjpeg)[A-Z]\w*"
)
_NEEDS_NO_CARD = re.compile(
    r"(?!cu[A-Z])\w+(GetVersion|CudartVersion|GetProperty|(Error|Status|Result)(String|Name))|ncclGetLastError"
)
_MAKES_A_HANDLE = re.compile(
    r"cusparseCreate|cudaStreamCreate\w*|cudaUserObjectCreate|cudaDeviceGet\w*MemPool|(cublas|cudnn|cusolverDn)\w*Create\w*"
)
_DOES_NOTHING = re.compile(
    r"__cuda(Un)?[rR]egister\w+|\w+(Destroy|Release|Unload)\w*"
    r"|(cublas|cudnn|cufft|cusolverDn)\w*Set(?!Matrix|Vector)\w+|cudnnRestoreDropoutDescriptor|cusparseSetStream"
    r"|cu(da)?(Func|Kernel|Ctx|Device|MemPool|Mem)Set[A-Z]\w+|cuInit|cuMem(Map|Unmap)|cuTensorMapEncode\w+"
    r"|cuda(Stream(Query|WaitEvent)|Event(Query|Synchronize)|Profiler\w+|MemPoolTrimTo|MemAdvise\w*|MemPrefetchAsync\w*)"
    r"|cuda(ThreadExchangeStreamCaptureMode|GraphRetainUserObject|GraphUpload|MemcpyToSymbol\w*)"
)
_COMPUTES = re.compile(
    r"cublas([SDCZ][a-z]+\w*|DotEx)|cusolverDn[SDCZX][a-z]+(Strided)?(Batched)?|cudnn(SpatialTf\w+ward|CTCLoss\w*)"
)
_SIZE_IS_ARGUMENT = {
    "cudnnDropoutGetStatesSize": 2,
    "cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize": 9,
    "cudnnGetBatchNormalizationBackwardExWorkspaceSize": 11,
    "cudnnGetBatchNormalizationTrainingExReserveSpaceSize": 6,
    "cudnnGetCTCLossWorkspaceSize": 9,
    "cudnnGetCTCLossWorkspaceSize_v8": 6,
    "cudaMemPoolGetAttribute": 3,
    "cudaDeviceGetGraphMemAttribute": 3,
}
_SOLVERS = {
    "gesvd": 4,
    "sytrf": 5,
    "getrf": 6,
    "geqrf": 6,
    "potrf": 6,
    "orgqr": 8,
    "ungqr": 8,
    "syevd": 8,
    "heevd": 8,
    "syevj": 8,
    "heevj": 8,
    "syevjBatched": 8,
    "heevjBatched": 8,
    "ormqr": 12,
    "unmqr": 12,
    "gesvdj": 13,
    "gesvdjBatched": 12,
    "gesvdaStridedBatched": 17,
}
"""Which argument of each one's ``_bufferSize`` takes the size."""
_WIDE_SOLVERS = {"potrf": 9, "geqrf": 11, "sytrs": 12, "syevd": 12, "syevBatched": 12, "geev": 18}
"""These have two sizes, for the card and the host."""


def source(symbols: Iterable[str]) -> str:
    names = sorted(name for name in set(symbols) if _OURS.fullmatch(name) and not _NEEDS_NO_CARD.fullmatch(name))
    declared = "void *fresh_handle(void); int failing(int), lacks(const char *, int), log_call(const char *, ...);\n"
    return declared + "".join(f"__attribute__((weak)) int {name}{_rest_of(name)}\n" for name in names)


def _rest_of(name: str) -> str:
    solver = re.fullmatch(r"cusolverDn([SDCZX])(\w+)_bufferSize", name)
    if name in _SIZE_IS_ARGUMENT:
        return _zeroing(_SIZE_IS_ARGUMENT[name], "long")
    if solver and solver[1] == "X" and solver[2] in _WIDE_SOLVERS:
        return _zeroing(_WIDE_SOLVERS[solver[2]], "long", "long")
    if solver and solver[1] != "X" and solver[2] in _SOLVERS:
        return _zeroing(_SOLVERS[solver[2]], "int")
    if _MAKES_A_HANDLE.fullmatch(name):
        return "(void **made) { *made = fresh_handle(); return 0; }"
    if _DOES_NOTHING.fullmatch(name):
        return "(void) { return 0; }"
    if _COMPUTES.fullmatch(name):
        return '(void) { return log_call(__func__, ""); }'
    if name.startswith("cupti"):  # torch's profiler goes on without it.
        return "(void) { return 15; }"
    error = next((code for library, code in _NOT_SUPPORTED.items() if name.startswith(library)), 801)
    return f"(void) {{ return {'failing' if name.startswith('cuda') else ''}(lacks(__func__, {error})); }}"


def _zeroing(first: int, *types: str) -> str:
    before = [f"void *before{at}" for at in range(first - 1)]
    sizes = [f"{kind} *size{at}" for at, kind in enumerate(types)]
    return f"({', '.join(before + sizes)}) {{ {''.join(f'*size{at} = 0; ' for at in range(len(types)))}return 0; }}"
