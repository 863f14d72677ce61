/* cuDNN. It has one engine for everything, which needs no workspace. */
#include "standin.h"

#define MOST_DIMENSIONS 8
typedef void *any;

static const char *type(int number) {
    static const char *names[11] = {"float32", "float64", "float16", "int8", "int32", [9] = "bfloat16", "int64"};
    return number >= 0 && number < 11 && names[number] ? names[number] : "another type";
}

/* The graph API, for convolutions and attention. A descriptor only has to name the tensors that are under it. */
enum { TENSOR_TYPE = 901, TENSOR_SIZES, TENSOR_STRIDES, TENSOR_IS_VIRTUAL = 907, TENSOR_IS_BY_VALUE };
enum { HEURISTIC_GRAPH = 201, HEURISTIC_RESULTS, CONFIG_ENGINE = 300, ENGINE_COUNT = 802 };
enum { INT64 = 3, DESCRIPTOR = 15, INT32 = 23 };
typedef struct { char said[768], sizes[128]; int type, is_hidden, is_strided; } descriptor;

#define SAY(text, ...) snprintf(text + strlen(text), sizeof text - strlen(text), __VA_ARGS__)

int cudnnBackendCreateDescriptor(int kind, descriptor **made) { *made = calloc(1, sizeof(descriptor)); return OK; }
int cudnnBackendDestroyDescriptor(descriptor *it) { free(it); return OK; }

int cudnnBackendSetAttribute(descriptor *it, int which, int kind, long count, void *values) {
    const long *numbers = values;
    descriptor **others = values;
    if (which == TENSOR_TYPE) it->type = *(int *)values;
    if (which == TENSOR_IS_VIRTUAL || which == TENSOR_IS_BY_VALUE) it->is_hidden |= *(char *)values;
    if (which == TENSOR_STRIDES) it->is_strided = numbers[count - 1] != 1;
    for (long at = 0; at < count && which == TENSOR_SIZES; at++) SAY(it->sizes, at ? ",%ld" : "%ld", numbers[at]);
    for (long at = 0; at < count && kind == DESCRIPTOR; at++)
        if (others[at] && others[at] != it) SAY(it->said, "%s", others[at]->said);
    return OK;
}

int cudnnBackendFinalize(descriptor *it) {
    if (*it->sizes && !it->is_hidden) SAY(it->said, "%s[%s]%s ", type(it->type), it->sizes, it->is_strided ? ".T" : "");
    return OK;
}

int cudnnBackendGetAttribute(descriptor *it, int which, int kind, long wanted, long *count, void *values) {
    int has_one = which == HEURISTIC_RESULTS || which == CONFIG_ENGINE || kind == INT64 || kind == INT32;
    if (count) *count = has_one;
    if (!(has_one && wanted && values)) return OK;
    if (kind == INT64) *(long *)values = which == ENGINE_COUNT;
    else if (kind == INT32) *(int *)values = 0;
    else strcpy((*(descriptor **)values)->said, it->said);
    return OK;
}

int cudnnBackendExecute(any handle, descriptor *plan) { return log_call(__func__, "%s", plan->said); }
void cudnnGetLastErrorString(char *text, size_t size) { if (size) *text = 0; }
int cudnnGetStream(any handle, void **stream) { *stream = NULL; return OK; }

/* The older API, for batch norm and RNNs. */
typedef struct { int type, rank, sizes[MOST_DIMENSIONS]; } tensor;

int cudnnCreateTensorDescriptor(tensor **made) { *made = calloc(1, sizeof(tensor)); return OK; }
ALIAS(cudnnCreateRNNDataDescriptor, cudnnCreateTensorDescriptor);
int cudnnDestroyTensorDescriptor(tensor *it) { free(it); return OK; }
ALIAS(cudnnDestroyRNNDataDescriptor, cudnnDestroyTensorDescriptor);

int cudnnSetTensorNdDescriptor(tensor *it, int of, int rank, const int *sizes) {
    *it = (tensor){of, rank < MOST_DIMENSIONS ? rank : MOST_DIMENSIONS};
    memcpy(it->sizes, sizes, it->rank * sizeof(int));
    return OK;
}

int cudnnGetTensorNdDescriptor(tensor *it, int wanted, int *of, int *rank, int *sizes, int *strides) {
    *of = it->type, *rank = it->rank;
    for (int at = it->rank - 1, stride = 1; at >= 0; stride *= it->sizes[at--])
        if (at < wanted) sizes[at] = it->sizes[at], strides[at] = stride;
    return OK;
}

static int on_tensor(const char *name, const tensor *it) {
    char sizes[128] = "";
    for (int at = 0; at < it->rank; at++) SAY(sizes, at ? ",%d" : "%d", it->sizes[at]);
    return log_call(name, "%s[%s]", type(it->type), sizes);
}

int cudnnBatchNormalizationForwardInference(any h, int mode, any a, any b, tensor *x) { return on_tensor(__func__, x); }
int cudnnBatchNormalizationForwardTrainingEx(any h, int mode, int ops, any a, any b, tensor *x) { return on_tensor(__func__, x); }
int cudnnBatchNormalizationBackwardEx(any h, int mode, int ops, any a, any b, any c, any d, tensor *x) { return on_tensor(__func__, x); }

typedef struct { int gates, directions, type, math, inputs, hidden, outputs, layers; } rnn;

int cudnnCreateRNNDescriptor(rnn **made) { *made = calloc(1, sizeof(rnn)); return OK; }
int cudnnDestroyRNNDescriptor(rnn *it) { free(it); return OK; }

int cudnnSetRNNDescriptor_v8(rnn *it, int algorithm, int cell, int bias, int both_ways, int input_mode, int of,
                             int precision, int math, int inputs, int hidden, int projected, int layers) {
    static const int gates[] = {1, 1, 4, 3}; /* ReLU, tanh, LSTM and GRU. */
    *it = (rnn){gates[cell], 1 + both_ways, of, math, inputs, hidden, projected ? projected : hidden, layers};
    return OK;
}

int cudnnSetRNNDataDescriptor(tensor *it, int of, int layout, int length, int batch, int width) {
    return cudnnSetTensorNdDescriptor(it, of, 3, (int[]){length, batch, width});
}

static int item_bytes(const rnn *it) { return it->type == 0 ? 4 : it->type == 1 ? 8 : 2; }

/* A layer has a matrix for each gate's input, one for each gate's state, and perhaps a projection. */
static tensor matrix(const rnn *it, int layer, int number) {
    int inputs = layer < it->directions ? it->inputs : it->outputs * it->directions;
    if (number < 2 * it->gates) return (tensor){it->type, 3, {1, it->hidden, number < it->gates ? inputs : it->outputs}};
    return (tensor){it->type, 3, {1, it->outputs < it->hidden ? it->outputs : 0, it->hidden}};
}

static size_t elements_before(const rnn *it, int layer, int number) {
    int each = 2 * it->gates + 1;
    size_t sum = 0;
    for (int at = 0; at < layer * each + number; at++) {
        tensor weights = matrix(it, at / each, at % each);
        sum += (size_t)weights.sizes[1] * weights.sizes[2];
    }
    return sum;
}

/* All biases lie after all matrices. */
static size_t elements_before_bias(const rnn *it, int layer, int number) {
    return elements_before(it, it->layers * it->directions, 0) + (size_t)(layer * 2 * it->gates + number) * it->hidden;
}

int cudnnGetRNNWeightSpaceSize(any handle, rnn *it, size_t *size) {
    *size = elements_before_bias(it, it->layers * it->directions, 0) * item_bytes(it);
    return OK;
}

int cudnnGetRNNWeightParams(any handle, rnn *it, int layer, size_t size, char *space, int number, tensor *weights,
                            void **weights_at, tensor *bias, void **bias_at) {
    if (weights) *weights = matrix(it, layer, number);
    if (weights_at) *weights_at = space + elements_before(it, layer, number) * item_bytes(it);
    if (bias) *bias = (tensor){it->type, 3, {1, it->hidden, 1}};
    if (bias_at) *bias_at = space + elements_before_bias(it, layer, number) * item_bytes(it);
    return OK;
}

int cudnnGetRNNTempSpaceSizes(any handle, rnn *it, int mode, tensor *x, size_t *workspace, size_t *reserve) {
    *workspace = 0;
    if (reserve) *reserve = 0;
    return OK;
}

static int on_sequence(const char *name, const rnn *it, const tensor *x) {
    return log_call(name, "%s[%d,%d,%d] hidden=%d layers=%d math=%d", type(it->type), x->sizes[0], x->sizes[1],
                    x->sizes[2], it->hidden, it->layers * it->directions, it->math);
}

int cudnnRNNForward(any handle, rnn *it, int mode, any lengths, tensor *x) { return on_sequence(__func__, it, x); }
int cudnnRNNBackwardData_v8(any handle, rnn *it, any lengths, tensor *y) { return on_sequence(__func__, it, y); }
int cudnnRNNBackwardWeights_v8(any handle, rnn *it, int mode, any lengths, tensor *x) { return on_sequence(__func__, it, x); }
