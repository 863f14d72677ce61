/* What was launched, read back or lacking. library.py reads it through the functions named gpuperf_. */
#include "standin.h"
#include <stdarg.h>

#define MOST_READS 10000 /* In one call. A loop that waits for a value would never end. */

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
int capturing;
long spilled_so_far;
long gpuperf_reads, gpuperf_times, gpuperf_reads_in_call, gpuperf_most_reads = MOST_READS;
const char *gpuperf_lacked;

typedef struct { FILE *file; char *text; size_t size; } page;
static page call, graph;
static __thread int last_error;

static void open_page(page *it) {
    pthread_mutex_lock(&lock);
    it->file = open_memstream(&it->text, &it->size);
    pthread_mutex_unlock(&lock);
}

static char *close_page(page *it) {
    pthread_mutex_lock(&lock);
    fclose(it->file);
    it->file = NULL;
    pthread_mutex_unlock(&lock);
    return it->text;
}

static void write_line(const char *format, ...) {
    va_list values;
    va_start(values, format);
    pthread_mutex_lock(&lock);
    FILE *file = graph.file ? graph.file : call.file;
    if (file) vfprintf(file, format, values);
    pthread_mutex_unlock(&lock);
    va_end(values);
}

void gpuperf_begin(void) { free(call.text); open_page(&call); }
const char *gpuperf_end(void) { return close_page(&call); }
void gpuperf_next_call(void) { gpuperf_reads_in_call = 0; }
void gpuperf_next_test(void) { gpuperf_lacked = NULL; gpuperf_next_call(); }
void begin_graph(void) { open_page(&graph); }
char *end_graph(void) { return close_page(&graph); }
void log_graph(const char *lines) { write_line("{\n%s}\n", lines); }

/* A line is: name, arguments, grid, block, shared bytes, hash, registers, spilled bytes. A library's has two fields. */
void log_launch(const kernel *it, dim3 grid, dim3 block, size_t shared_bytes, const char *arguments) {
    spilled_so_far += it->spilled_bytes;
    write_line("%s\t%s\t%u,%u,%u\t%u,%u,%u\t%zu\t%lx\t%d\t%d\n", it->name, arguments, grid.x, grid.y, grid.z,
               block.x, block.y, block.z, shared_bytes, it->code, it->registers, it->spilled_bytes);
}

int log_call(const char *name, const char *format, ...) {
    char arguments[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(arguments, sizeof arguments, format, values);
    va_end(values);
    write_line("%s\t%s\n", name, arguments);
    return OK;
}

void *fresh_handle(void) {
    static uintptr_t last = 4096;
    return (void *)__atomic_add_fetch(&last, 16, __ATOMIC_RELAXED);
}

int failing(int error) { return last_error = error; }
int lacks(const char *name, int error) { gpuperf_lacked = name; return error; }
int waiting(void) { return capturing ? (capturing = SPOILED, failing(NOT_IN_CAPTURE)) : OK; }
int read_back(void) { gpuperf_reads++; return ++gpuperf_reads_in_call > MOST_READS ? failing(ENDLESS) : OK; }
void timed(void) { gpuperf_times++; }

int cudaPeekAtLastError(void) { return last_error; }
int cudaGetLastError(void) { int error = last_error; last_error = OK; return error; }

const char *cudaGetErrorString(int error) {
    switch (error) {
    case OK: return "no error";
    case OUT_OF_MEMORY: return "out of memory";
    case INVALID_CONFIGURATION: return "invalid configuration argument";
    case INVALID_DEVICE: return "invalid device ordinal; a gpuperf target is one card";
    case NOT_FOUND: return "named symbol not found";
    case NOT_SUPPORTED: return "not supported by gpuperf's stand-in for the card";
    case NOT_IN_CAPTURE: return "operation not permitted when stream is capturing";
    case SPOILED_CAPTURE: return "operation failed due to a previous error during capture";
    case ENDLESS: return "a loop seems to wait for a value, and a gpuperf target computes none";
    default: return "invalid argument";
    }
}
int cuGetErrorString(int error, const char **text) { *text = cudaGetErrorString(error); return OK; }
ALIAS(cuGetErrorName, cuGetErrorString);
