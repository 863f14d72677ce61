/* Streams, events and graphs. All work is done the moment that it is queued. */
#include "standin.h"

#define ELAPSED_MS 1000 /* So long that an autotuner repeats nothing. */
#define IS_DEFAULT(stream) ((uintptr_t)(stream) <= 2)

typedef struct { long spilled; } event;
static unsigned long long captures;
static char **captured; /* A graph is the lines that were logged while it was captured. */

int cudaStreamSynchronize(void *stream) { return IS_DEFAULT(stream) ? OK : waiting(); }
ALIAS(cuStreamSynchronize, cudaStreamSynchronize);
int cudaDeviceSynchronize(void) { return waiting(); }
ALIAS(cuCtxSynchronize, cudaDeviceSynchronize);
int cudaStreamGetPriority(void *stream, int *priority) { *priority = 0; return OK; }
ALIAS(cudaStreamGetFlags, cudaStreamGetPriority);
int cudaLaunchHostFunc(void *stream, void (*function)(void *), void *data) { function(data); return OK; }

int cudaStreamAddCallback(void *stream, void (*function)(void *, int, void *), void *data) {
    function(stream, OK, data);
    return OK;
}

int cudaEventCreate(event **made) { *made = calloc(1, sizeof(event)); return OK; }
ALIAS(cudaEventCreateWithFlags, cudaEventCreate);
int cudaEventDestroy(event *it) { free(it); return OK; }
int cudaEventRecord(event *it) { it->spilled = spilled_so_far; return OK; }
ALIAS(cudaEventRecordWithFlags, cudaEventRecord);

/* No time, but an answer by which every autotuner takes its first candidate of those that spill least. */
int cudaEventElapsedTime(float *ms, event *start, event *stop) {
    timed();
    *ms = ELAPSED_MS + (stop->spilled - start->spilled);
    return OK;
}
ALIAS(cudaEventElapsedTime_v2, cudaEventElapsedTime);

/* Every stream but the default one is taken to have joined a capture. */
int cudaStreamBeginCapture(void *stream) {
    if (capturing || IS_DEFAULT(stream)) return failing(NOT_IN_CAPTURE);
    capturing = CAPTURING;
    captures++;
    captured = calloc(1, sizeof(char *));
    begin_graph();
    return OK;
}

int cudaStreamEndCapture(void *stream, char ***graph) {
    if (!capturing) return failing(INVALID_VALUE);
    int is_spoiled = capturing == SPOILED;
    capturing = NO_CAPTURE;
    *captured = end_graph();
    *graph = is_spoiled ? NULL : captured;
    return is_spoiled ? failing(SPOILED_CAPTURE) : OK;
}

int cudaStreamIsCapturing(void *stream, int *status) { *status = IS_DEFAULT(stream) ? NO_CAPTURE : capturing; return OK; }
ALIAS(cuStreamIsCapturing, cudaStreamIsCapturing);

int cudaStreamGetCaptureInfo_v3(void *stream, int *status, unsigned long long *id, char ***graph, void **nodes,
                                void **edges, size_t *count) {
    if (id) *id = captures;
    if (graph) *graph = captured;
    if (nodes) *nodes = NULL;
    if (edges) *edges = NULL;
    if (count) *count = 0;
    return cudaStreamIsCapturing(stream, status);
}
#if CUDA_MAJOR < 13
int cudaStreamGetCaptureInfo_v2(void *stream, int *status, unsigned long long *id, char ***graph, void **nodes,
                                size_t *count) {
    return cudaStreamGetCaptureInfo_v3(stream, status, id, graph, nodes, NULL, count);
}
#else
ALIAS(cudaStreamGetCaptureInfo, cudaStreamGetCaptureInfo_v3);
#endif

int cudaGraphGetNodes(char **graph, void **nodes, size_t *count) {
    if (nodes) return failing(lacks("cudaGraphGetNodes", NOT_SUPPORTED));
    *count = 0;
    for (char *at = *graph; at && *at; at++) *count += *at == '\n';
    return OK;
}

int cudaGraphInstantiate(char **runnable, char **graph) { *runnable = strdup(*graph); return OK; }
ALIAS(cudaGraphInstantiateWithFlags, cudaGraphInstantiate);
int cudaGraphLaunch(char *runnable) { log_graph(runnable); return OK; }
int cudaGraphExecDestroy(char *runnable) { free(runnable); return OK; }
int cudaGraphDestroy(char **graph) { free(*graph); free(graph); return OK; }
