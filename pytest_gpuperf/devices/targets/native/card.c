/* What the card says of itself. The names in capitals come from cards.py, and CUDA_MAJOR from torch's build. */
#include "standin.h"
#include <dlfcn.h>

#define CONTEXT ((void *)64)
#define DRIVER_VERSION (CUDA_MAJOR * 1000 + 90)
#define RESERVED_SHARED_BYTES 1024
#define MOST_SHARED_BYTES (SHARED_BYTES - RESERVED_SHARED_BYTES)
#if CUDA_MAJOR < 13
#define UNTIL_13(field) int field;
#else
#define UNTIL_13(field)
#endif

/* cudaDeviceProp, as far as anything reads it. */
typedef struct {
    char name[256], uuid[16], luid[8];
    unsigned luid_mask;
    size_t memory_bytes, shared_bytes_a_block;
    int registers_a_block, warp_size;
    size_t pitch;
    int threads_a_block, block[3], grid[3];
    UNTIL_13(clock_khz)
    size_t constant_bytes;
    int major, minor;
    size_t texture_alignment, texture_pitch_alignment;
    UNTIL_13(overlaps)
    int multiprocessors;
    UNTIL_13(has_timeout)
    int is_integrated, maps_host_memory;
    UNTIL_13(compute_mode)
    UNTIL_13(linear_texture)
    int textures_and_surfaces[39];
    size_t surface_alignment;
    int concurrent_kernels, ecc, pci[3], tcc, copy_engines, unified_addressing;
    UNTIL_13(memory_khz)
    int bus_bits, l2_bytes, persisting_l2_bytes, threads, stream_priorities, l1[2];
    size_t shared_bytes;
    int registers, managed_memory, board[2], host_atomics;
    UNTIL_13(double_ratio)
    int pageable[4], cooperative_launch;
    UNTIL_13(cooperative_devices)
    size_t most_shared_bytes;
    int host_tables[2], blocks, window;
    size_t reserved_shared_bytes;
    int host_register, other[3], memory_pools, more[6], cluster_launch, rest[64];
} properties;

int cudaGetDeviceProperties(properties *found, int device) {
    if (device) return failing(INVALID_DEVICE);
    static const properties card = {
        .name = NAME, .uuid = "gpuperf stand-in", .memory_bytes = MEMORY_BYTES, .major = MAJOR, .minor = MINOR,
        .multiprocessors = MULTIPROCESSORS, .threads = THREADS, .blocks = BLOCKS, .l2_bytes = L2_BYTES,
        .bus_bits = BUS_BITS, .shared_bytes = SHARED_BYTES, .most_shared_bytes = MOST_SHARED_BYTES,
        .reserved_shared_bytes = RESERVED_SHARED_BYTES, .shared_bytes_a_block = 49152, .constant_bytes = 65536,
        .registers = 65536, .registers_a_block = 65536, .warp_size = 32, .pitch = INT32_MAX, .threads_a_block = 1024,
        .block = {1024, 1024, 64}, .grid = {INT32_MAX, 65535, 65535}, .texture_alignment = 512,
        .texture_pitch_alignment = 32, .maps_host_memory = 1, .concurrent_kernels = 1, .copy_engines = 2,
        .unified_addressing = 1, .stream_priorities = 1, .managed_memory = 1, .cooperative_launch = 1,
        .host_register = 1, .memory_pools = 1, .cluster_launch = MAJOR >= 9,
#if CUDA_MAJOR < 13
        .clock_khz = CLOCK_KHZ, .memory_khz = MEMORY_KHZ,
#endif
    };
    memcpy(found, &card, offsetof(properties, rest));
    memset(found->rest, 0, (CUDA_MAJOR < 13 ? 1032 : 1008) - offsetof(properties, rest));
    return OK;
}
ALIAS(cudaGetDeviceProperties_v2, cudaGetDeviceProperties);

/* By the numbers of CUdevice_attribute. */
int attribute(int number) {
    static const int values[128] = {
        [1] = 1024, [2] = 1024, [3] = 1024, [4] = 64, [5] = INT32_MAX, [6] = 65535, [7] = 65535, /* Blocks and grids */
        [8] = 49152, [81] = SHARED_BYTES, [97] = MOST_SHARED_BYTES, [111] = RESERVED_SHARED_BYTES,
        [9] = 65536, [12] = 65536, [82] = 65536, /* Constants and registers */
        [10] = 32, [16] = MULTIPROCESSORS, [39] = THREADS, [106] = BLOCKS, [75] = MAJOR, [76] = MINOR,
        [13] = CLOCK_KHZ, [36] = MEMORY_KHZ, [37] = BUS_BITS, [38] = L2_BYTES,
        [19] = 1, [31] = 1, [41] = 1, [78] = 1, [83] = 1, [95] = 1, [99] = 1, [102] = 1, [115] = 1, /* Features */
        [120] = MAJOR >= 9, [127] = MAJOR >= 9, /* Clusters and tensor maps */
    };
    return number >= 0 && number < 128 ? values[number] : 0;
}

int cudaDeviceGetAttribute(int *value, int number, int device) { *value = attribute(number); return OK; }
ALIAS(cuDeviceGetAttribute, cudaDeviceGetAttribute);
int cudaGetDeviceCount(int *count) { *count = 1; return OK; }
ALIAS(cuDeviceGetCount, cudaGetDeviceCount);
int cudaGetDevice(int *device) { *device = 0; return OK; }
ALIAS(cuCtxGetDevice, cudaGetDevice);
int cudaSetDevice(int device) { return device ? failing(INVALID_DEVICE) : OK; }
int cuDeviceGet(int *device, int ordinal) { *device = 0; return ordinal ? INVALID_DEVICE : OK; }
int cudaDriverGetVersion(int *version) { *version = DRIVER_VERSION; return OK; }
ALIAS(cuDriverGetVersion, cudaDriverGetVersion);
int cuDeviceGetName(char *name, int size, int device) { snprintf(name, size, "%s", NAME); return OK; }
int cudaDeviceGetPCIBusId(char *id, int size, int device) { snprintf(id, size, "0000:00:00.0"); return OK; }
int cudaDeviceGetStreamPriorityRange(int *least, int *greatest) { *least = 0; *greatest = -5; return OK; }
int cuCtxGetCurrent(void **context) { *context = CONTEXT; return OK; }
ALIAS(cuDevicePrimaryCtxRetain, cuCtxGetCurrent);
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) { *flags = 0; *active = 1; return OK; }
int cuCtxGetLimit(size_t *value, int limit) { *value = 1 << 20; return OK; }
ALIAS(cudaDeviceGetLimit, cuCtxGetLimit);

/* Only ever one of our own functions, so that nothing reaches a real driver. */
int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *status) {
    *function = dlsym(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD), name);
    if (status) *status = !*function;
    return OK;
}
ALIAS(cudaGetDriverEntryPointByVersion, cuGetProcAddress_v2);

int cuGetProcAddress(const char *name, void **function) { return cuGetProcAddress_v2(name, function, 0, 0, NULL); }

/* A runtime that is linked into a library starts with this. NVIDIA's own only look for a card, and go on without. */
int cuGetExportTable(void) {
    Dl_info caller;
    int is_nvidias = dladdr(__builtin_return_address(0), &caller) && strstr(caller.dli_fname, "/nvidia/");
    return is_nvidias ? NOT_SUPPORTED : lacks("cuGetExportTable, as code built without -cudart=shared does", NOT_SUPPORTED);
}

int cudaGetDriverEntryPoint(const char *name, void **function, uint64_t flags, int *status) {
    return cuGetProcAddress_v2(name, function, 0, flags, status);
}
