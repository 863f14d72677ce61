/* What the stand-in's files share. It needs no CUDA header: the few layouts that it uses are written out. */
#pragma once
#define _GNU_SOURCE
#include <pthread.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The runtime and the driver number these alike. */
enum { OK, INVALID_VALUE, OUT_OF_MEMORY, INVALID_CONFIGURATION = 9, INVALID_DEVICE = 101, NOT_FOUND = 500,
       NOT_SUPPORTED = 801, NOT_IN_CAPTURE = 900, SPOILED_CAPTURE, ENDLESS = 999 };
enum { UNREGISTERED, PINNED, DEVICE, MANAGED };
enum { NO_CAPTURE, CAPTURING, SPOILED };
#define MOST_ARGUMENTS 128
#define ALIAS(name, of) extern __typeof(of) name __attribute__((alias(#of)))

typedef struct { unsigned x, y, z; } dim3;
typedef struct {
    const void *handle;
    const char *name;
    const char *binary; /* That of its source file, if a library has registered it. */
    uint64_t code; /* A hash of its instructions. Those of torch's own kernels follow from its version. */
    int is_hashed, registers, spilled_bytes;
    unsigned short argument_bytes[MOST_ARGUMENTS];
} kernel;

extern pthread_mutex_t lock;
extern int capturing;
extern long spilled_so_far;

void *fresh_handle(void);
int failing(int error);
int lacks(const char *name, int error);
int waiting(void);
int read_back(void);
void timed(void);
int log_call(const char *name, const char *format, ...) __attribute__((format(printf, 2, 3)));
void log_launch(const kernel *launched, dim3 grid, dim3 block, size_t shared_bytes, const char *arguments);
void begin_graph(void);
char *end_graph(void);
void log_graph(const char *graph);
int kind_of_memory(const void *address);
kernel *new_kernel(const void *handle, const char *name);
uint64_t hash_of_image(const char *image);
int attribute(int number);
