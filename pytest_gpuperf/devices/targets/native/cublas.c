/* Matrix products and FFTs, each logged with its shapes, its types and its math mode. */
#include "standin.h"

typedef struct { int math_mode, pointer_mode; } handle;
typedef struct { char said[256]; } description;
typedef void *any;

static const char *type(int number) {
    static const char *names[34] = {"float32", "float64", "float16", "int8", "complex64", "complex128", "complex32",
                                    [10] = "int32", [14] = "bfloat16", [28] = "float8_e4m3", "float8_e5m2", [33] = "float4"};
    return number >= 0 && number < 34 && names[number] ? names[number] : "another type";
}

static const char *math(int mode) {
    enum { TF32 = 3, FULL_SUMS = 16 };
    return (mode & 15) == TF32 ? " tf32" : mode & FULL_SUMS ? " full-sums" : "";
}

int cublasCreate_v2(handle **made) { *made = calloc(1, sizeof(handle)); return OK; }
int cublasSetMathMode(handle *it, int mode) { it->math_mode = mode; return OK; }
int cublasGetMathMode(handle *it, int *mode) { *mode = it->math_mode; return OK; }
int cublasSetPointerMode_v2(handle *it, int mode) { it->pointer_mode = mode; return OK; }
int cublasGetPointerMode_v2(handle *it, int *mode) { *mode = it->pointer_mode; return OK; }

static int product(const char *name, handle *it, int ta, int tb, int m, int n, int k, int batch, const char *of) {
    return log_call(name, "%c%c m=%d n=%d k=%d batch=%d %s%s", "NTC"[ta % 3], "NTC"[tb % 3], m, n, k, batch, of,
                    math(it->math_mode));
}

#define SHAPE handle *it, int ta, int tb, int m, int n, int k, any alpha
#define PRODUCT(batch, of) { return product(__func__, it, ta, tb, m, n, k, batch, of); }
#define PRODUCTS(letter, of) \
    int cublas##letter##gemm_v2(SHAPE) PRODUCT(1, of) \
    int cublas##letter##gemmStridedBatched(SHAPE, any a, int lda, long sa, any b, int ldb, long sb, any beta, any c, \
                                           int ldc, long sc, int batch) PRODUCT(batch, of) \
    int cublas##letter##gemv_v2(handle *it, int ta, int m, int k) { return product(__func__, it, ta, 0, m, 1, k, 1, of); }
PRODUCTS(S, "float32")
PRODUCTS(D, "float64")
PRODUCTS(C, "complex64")
PRODUCTS(Z, "complex128")
int cublasGemmEx(SHAPE, any a, int of) PRODUCT(1, type(of))
int cublasSgemmEx(SHAPE, any a, int of) PRODUCT(1, type(of))
int cublasGemmStridedBatchedEx(SHAPE, any a, int of, int lda, long sa, any b, int tyb, int ldb, long sb, any beta, any c,
                               int tyc, int ldc, long sc, int batch) PRODUCT(batch, type(of))

/* These tell the host whether their arguments were right. */
#define CHECKED { *info = 0; return log_call(__func__, "%d %d", m, n); }
#define SOLVERS(letter) \
    int cublas##letter##geqrfBatched(any it, int m, int n, any a, int lda, any tau, int *info) CHECKED \
    int cublas##letter##gelsBatched(any it, int t, int m, int n, int k, any a, int lda, any c, int ldc, int *info) CHECKED \
    int cublas##letter##getrsBatched(any it, int t, int m, int n, any a, int lda, any pivots, any b, int ldb, int *info) CHECKED
SOLVERS(S)
SOLVERS(D)
SOLVERS(C)
SOLVERS(Z)

#define SAY(it, ...) snprintf((it)->said + strlen((it)->said), sizeof (it)->said - strlen((it)->said), __VA_ARGS__)

int cublasLtMatmulDescCreate(description **made, int arithmetic) {
    enum { FAST_TF32 = 77 };
    *made = calloc(1, sizeof(description));
    if (arithmetic == FAST_TF32) SAY(*made, " tf32");
    return OK;
}

int cublasLtMatmulDescSetAttribute(description *it, int which, const char *value) {
    enum { TRANSPOSED_A = 3, TRANSPOSED_B, EPILOGUE = 7, FAST_SUMS = 25 };
    if ((which == TRANSPOSED_A || which == TRANSPOSED_B) && *value) SAY(it, " %c.T", "ab"[which - TRANSPOSED_A]);
    if (which == EPILOGUE) SAY(it, " epilogue=%d", *(const int *)value);
    if (which == FAST_SUMS && *value) SAY(it, " fast-sums");
    return OK;
}

int cublasLtMatrixLayoutCreate(description **made, int of, uint64_t rows, uint64_t columns) {
    *made = calloc(1, sizeof(description));
    SAY(*made, "%s[%lu,%lu]", type(of), rows, columns);
    return OK;
}

int cublasLtMatrixLayoutSetAttribute(description *it, int which, const int *value) {
    enum { BATCH = 5 };
    if (which == BATCH) SAY(it, "x%d", *value);
    return OK;
}

int cublasLtMatmulDescDestroy(description *it) { free(it); return OK; }
ALIAS(cublasLtMatrixLayoutDestroy, cublasLtMatmulDescDestroy);

int cublasLtMatmulAlgoGetHeuristic(any it, any how, any a, any b, any c, any d, any wish, int wanted, any found, int *count) {
    enum { RESULT_BYTES = 96 };
    memset(found, 0, RESULT_BYTES);
    *count = 1;
    return OK;
}

int cublasLtMatmul(any it, description *how, any alpha, any a, description *of_a, any b, description *of_b) {
    return log_call(__func__, "%s %s%s", of_a->said, of_b->said, how->said);
}

/* A plan is an int, so it is a place in this table. torch keeps at most 4,096. */
static description plans[8192];
static int last_plan;

int cufftCreate(int *plan) { *plan = __atomic_add_fetch(&last_plan, 1, __ATOMIC_RELAXED) % 8192; return OK; }

int cufftXtMakePlanMany(int plan, int rank, long *sizes, any in, long step, long in_apart, int from, any out,
                        long out_step, long out_apart, int to, long batch, size_t *workspace) {
    description *it = memset(&plans[plan], 0, sizeof *it);
    for (int at = 0; at < rank; at++) SAY(it, "%ld ", sizes[at]);
    SAY(it, "step=%ld batch=%ld %s to %s", step, batch, type(from), type(to));
    *workspace = 0;
    return OK;
}

int cufftXtExec(int plan) { return log_call(__func__, "%s", plans[plan].said); }
