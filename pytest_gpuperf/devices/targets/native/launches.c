/* Kernels, by the handles that libraries know them by, and their launches. */
#include "standin.h"
#include <dlfcn.h>
#include <search.h>

#define MIN(a, b) ((a) < (b) ? (a) : (b))
typedef struct { dim3 grid, block; size_t shared_bytes; void *stream; } runtime_launch;
typedef struct { dim3 grid, block; unsigned shared_bytes; void *stream; } driver_launch;

static void *kernels;
static __thread runtime_launch pushed[8]; /* A launch's arguments may launch. */
static __thread unsigned depth;

static int by_handle(const void *first, const void *second) {
    const void *a = ((const kernel *)first)->handle, *b = ((const kernel *)second)->handle;
    return (a > b) - (a < b);
}

/* With no handle, it is its own. */
kernel *new_kernel(const void *handle, const char *name) {
    kernel *made = calloc(1, handle ? offsetof(kernel, argument_bytes) + sizeof(short) : sizeof(kernel));
    made->handle = handle ? handle : made;
    made->name = name;
    pthread_mutex_lock(&lock);
    *(kernel **)tsearch(made, &kernels, by_handle) = made;
    pthread_mutex_unlock(&lock);
    return made;
}

static void hash_unless_torchs(kernel *it) {
    Dl_info library;
    if (dladdr(it->binary, &library) && !strstr(library.dli_fname, "/libtorch")) it->code = hash_of_image(it->binary);
    it->is_hashed = 1;
}

static const kernel *find(const void *handle) {
    static const kernel unnamed = {.name = "a kernel with no name"};
    pthread_mutex_lock(&lock);
    kernel **node = tfind(&handle, &kernels, by_handle);
    kernel *found = node ? *node : NULL;
    pthread_mutex_unlock(&lock);
    if (found && found->binary && !found->is_hashed) hash_unless_torchs(found);
    return found ? found : &unnamed;
}

/* Its whole numbers and the bits of its floats. An address differs in every run, so it is only a star. */
static void describe(FILE *text, const kernel *it, void **arguments) {
    for (int at = 0; arguments && at < MOST_ARGUMENTS && it->argument_bytes[at]; at++) {
        int64_t value = 0;
        int size = it->argument_bytes[at];
        if (size <= 8) memcpy(&value, arguments[at], size);
        if (size > 8 || kind_of_memory((void *)value)) fputs("* ", text);
        else fprintf(text, "%ld ", size == 4 ? (int32_t)value : value);
    }
}

static int launch(const void *handle, dim3 grid, dim3 block, void **arguments, size_t shared_bytes, void *stream) {
    size_t threads = (size_t)block.x * block.y * block.z;
    int is_empty = !(threads && grid.x && grid.y && grid.z);
    if (is_empty || threads > 1024 || grid.x > INT32_MAX || grid.y > 65535 || grid.z > 65535) return INVALID_CONFIGURATION;
    const kernel *it = find(handle);
    char said[2048] = "";
    FILE *text = fmemopen(said, sizeof said - 1, "w");
    describe(text, it, arguments);
    if ((uintptr_t)stream > 2 && !capturing) fputs("on a side stream", text);
    fclose(text);
    log_launch(it, grid, block, shared_bytes, said);
    return OK;
}

void *__cudaRegisterFatBinary(void *wrapper) { return wrapper; }
char __cudaInitModule(void **binary) { return 1; }

void __cudaRegisterFunction(const char **wrapper, const char *handle, char *symbol, const char *name) {
    new_kernel(handle, name)->binary = wrapper[1];
}

int __cudaGetKernel(const void **found, const void *handle) { *found = handle; return OK; }
ALIAS(cudaGetKernel, __cudaGetKernel);
ALIAS(cudaGetFuncBySymbol, __cudaGetKernel);
ALIAS(cuKernelGetFunction, __cudaGetKernel);

int __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, void *stream) {
    pushed[depth++ % 8] = (runtime_launch){grid, block, shared_bytes, stream};
    return OK;
}

int __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared_bytes, void **stream) {
    runtime_launch it = pushed[--depth % 8];
    *grid = it.grid, *block = it.block, *shared_bytes = it.shared_bytes, *stream = it.stream;
    return OK;
}

int cudaLaunchKernel(const void *handle, dim3 grid, dim3 block, void **arguments, size_t shared_bytes, void *stream) {
    int error = launch(handle, grid, block, arguments, shared_bytes, stream);
    return error ? failing(error) : OK;
}
ALIAS(__cudaLaunchKernel, cudaLaunchKernel);
ALIAS(cudaLaunchCooperativeKernel, cudaLaunchKernel);

int cudaLaunchKernelExC(const runtime_launch *it, const void *handle, void **arguments) {
    return cudaLaunchKernel(handle, it->grid, it->block, arguments, it->shared_bytes, it->stream);
}

int cuLaunchKernel(const void *handle, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                   unsigned shared_bytes, void *stream, void **arguments) {
    return launch(handle, (dim3){gx, gy, gz}, (dim3){bx, by, bz}, arguments, shared_bytes, stream);
}
ALIAS(cuLaunchCooperativeKernel, cuLaunchKernel);

int cuLaunchKernelEx(const driver_launch *it, const void *handle, void **arguments) {
    return launch(handle, it->grid, it->block, arguments, it->shared_bytes, it->stream);
}

/* Registers are handed out by the warp, in units of 256. */
static int most_threads(const kernel *it) {
    return it->registers ? MIN(1024, 65536 / ((it->registers + 7) / 8 * 256) / 4 * 128) : 1024;
}

int cuFuncGetAttribute(int *value, int which, const void *handle) {
    const kernel *it = find(handle);
    int values[] = {most_threads(it), 0, 0, it->spilled_bytes, it->registers, MAJOR * 10 + MINOR, MAJOR * 10 + MINOR};
    *value = which < 7 ? values[which] : 0;
    return OK;
}

/* The newest that a library has code for and the card can run. CUB refuses any that it was not built for. */
static int architecture(const char *binary) {
    const struct { uint32_t kind, header_bytes; uint64_t bytes; uint32_t other[3], architecture; } *entry;
    int best = 0, ours = MAJOR * 10 + MINOR;
    for (size_t at = 16; binary && at < 16 + ((const uint64_t *)binary)[1]; at += entry->header_bytes + entry->bytes) {
        entry = (const void *)(binary + at);
        if (entry->architecture <= ours && entry->architecture > best) best = entry->architecture;
    }
    return best ? best : ours;
}

int cudaFuncGetAttributes(struct { size_t bytes[3]; int threads, registers, ptx, binary, cache, shared, rest[7]; } *found,
                          const void *handle) {
    memset(found, 0, sizeof *found);
    found->threads = 1024;
    found->registers = 32;
    found->ptx = found->binary = architecture(find(handle)->binary);
    found->shared = attribute(8);
    return OK;
}

/* The registers of a library's own kernels are not known, so this can be more than the card would say. */
int cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, const void *handle, int threads, size_t shared_bytes) {
    *blocks = MIN(MIN(BLOCKS, THREADS / (threads ? threads : 1)), SHARED_BYTES / (shared_bytes + attribute(111)));
    return OK;
}
ALIAS(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, cudaOccupancyMaxActiveBlocksPerMultiprocessor);
ALIAS(cuOccupancyMaxActiveBlocksPerMultiprocessor, cudaOccupancyMaxActiveBlocksPerMultiprocessor);
int cuOccupancyMaxActiveClusters(int *clusters) { *clusters = MULTIPROCESSORS / 2; return OK; }
ALIAS(cudaOccupancyMaxActiveClusters, cuOccupancyMaxActiveClusters);
