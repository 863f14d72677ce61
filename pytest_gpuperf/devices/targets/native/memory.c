/* The card's memory is addresses with no pages behind them. Nothing is written there, and all of it reads as zero. */
#include "standin.h"
#include <search.h>
#include <sys/mman.h>

#define CONTEXT_BYTES (512L << 20) /* About what the driver keeps for itself. */
enum { HOST_TO_HOST, TO_DEVICE, TO_HOST, ON_DEVICE, BY_ADDRESS };

typedef struct { char *start; size_t size, charged; int kind; } range;
static void *ranges;
static size_t used = CONTEXT_BYTES;

static int by_overlap(const void *first, const void *second) {
    const range *a = first, *b = second;
    return a->start + a->size <= b->start ? -1 : b->start + b->size <= a->start;
}

static range around(const void *address, int is_removed) {
    range key = {(char *)address, 1}, it = {0};
    pthread_mutex_lock(&lock);
    range **node = tfind(&key, &ranges, by_overlap), *found = node ? *node : NULL;
    if (found) it = *found;
    if (found && is_removed) { tdelete(&key, &ranges, by_overlap); free(found); }
    pthread_mutex_unlock(&lock);
    return it;
}

static int remember(range it) {
    pthread_mutex_lock(&lock);
    tsearch(memcpy(malloc(sizeof it), &it, sizeof it), &ranges, by_overlap);
    pthread_mutex_unlock(&lock);
    return OK;
}

static int charge(long bytes) {
    if (__atomic_add_fetch(&used, bytes, __ATOMIC_RELAXED) <= MEMORY_BYTES) return OK;
    __atomic_sub_fetch(&used, bytes, __ATOMIC_RELAXED);
    return failing(OUT_OF_MEMORY);
}

static int allocate(void **address, size_t size, int kind, size_t charged) {
    *address = NULL;
    if (!size) return OK;
    if (charge(charged)) return OUT_OF_MEMORY;
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) { charge(-charged); return failing(OUT_OF_MEMORY); }
    return remember((range){*address = start, size, charged, kind});
}

int kind_of_memory(const void *address) { return around(address, 0).kind; }

int cudaMalloc(void **address, size_t size) { return allocate(address, size, DEVICE, size); }
ALIAS(cudaMallocAsync, cudaMalloc);
ALIAS(cuMemAlloc_v2, cudaMalloc);
int cudaMallocManaged(void **address, size_t size) { return allocate(address, size, MANAGED, 0); }
int cudaHostAlloc(void **address, size_t size) { return allocate(address, size, PINNED, 0); }
ALIAS(cudaMallocHost, cudaHostAlloc);
int cudaHostRegister(void *address, size_t size) { return size ? remember((range){address, size, 0, PINNED}) : OK; }
int cudaHostUnregister(void *address) { around(address, 1); return OK; }
int cudaHostGetDevicePointer(void **on_device, void *address) { *on_device = address; return OK; }
int cudaGetSymbolAddress(void **address, const void *symbol) { *address = (void *)symbol; return OK; }

int cudaFree(void *address) {
    range it = around(address, 1);
    if (it.size) munmap(it.start, it.size);
    return charge(-it.charged);
}
ALIAS(cudaFreeAsync, cudaFree);
ALIAS(cudaFreeHost, cudaFree);
ALIAS(cuMemFree_v2, cudaFree);

int cudaMemGetInfo(size_t *free_bytes, size_t *total) {
    *free_bytes = MEMORY_BYTES - used;
    *total = MEMORY_BYTES;
    return OK;
}

/* For expandable segments. The handle of some memory is its size. */
int cuMemAddressReserve(void **address, size_t size) { return allocate(address, size, DEVICE, 0); }
ALIAS(cuMemAddressFree, cudaFree);
int cuMemCreate(size_t *handle, size_t size) { return (*handle = size, charge(size)) ? (failing(OK), OUT_OF_MEMORY) : OK; }
int cuMemRelease(size_t handle) { return charge(-handle); }
int cuMemGetAllocationGranularity(size_t *bytes) { *bytes = 2 << 20; return OK; }

int cudaPointerGetAttributes(struct { int kind, device; const void *on_device, *on_host; } *found, const void *address) {
    found->kind = kind_of_memory(address);
    found->device = found->kind ? 0 : -2;
    found->on_device = found->kind ? address : NULL;
    found->on_host = found->kind == DEVICE ? NULL : address;
    return OK;
}

/* Triton asks this of each argument, and refuses a tensor that is on the host. */
int cuPointerGetAttribute(void *value, int which, void *address) {
    enum { DEVICE_POINTER = 3 };
    if (which != DEVICE_POINTER) return lacks("cuPointerGetAttribute", NOT_SUPPORTED);
    *(void **)value = address;
    return kind_of_memory(address) ? OK : INVALID_VALUE;
}

static int is_on_host(const void *address) { return kind_of_memory(address) < DEVICE; }

int cudaMemcpy2DAsync(char *to, size_t to_pitch, const char *from, size_t pitch, size_t width, size_t rows, int kind) {
    static const char *names[] = {"Memcpy HtoH", "Memcpy HtoD", "Memcpy DtoH", "Memcpy DtoD"};
    if (kind == BY_ADDRESS) kind = !is_on_host(to) + 2 * !is_on_host(from);
    if (kind == TO_HOST && read_back()) return ENDLESS;
    for (size_t row = 0; row < rows && kind == TO_HOST; row++) memset(to + row * to_pitch, 0, width);
    for (size_t row = 0; row < rows && kind == HOST_TO_HOST; row++) memmove(to + row * to_pitch, from + row * pitch, width);
    int is_pageable = (kind == TO_DEVICE && !kind_of_memory(from)) || (kind == TO_HOST && !kind_of_memory(to));
    return log_call(names[kind], is_pageable ? "%zu pageable" : "%zu", width * rows);
}

int cudaMemcpyAsync(void *to, const void *from, size_t size, int kind) {
    return cudaMemcpy2DAsync(to, size, from, size, size, 1, kind);
}
ALIAS(cudaMemcpy, cudaMemcpyAsync);

int cudaMemsetAsync(void *address, int value, size_t size) { return log_call("Memset", "%zu", size); }
ALIAS(cudaMemset, cudaMemsetAsync);
