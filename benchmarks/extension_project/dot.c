#include <Python.h>

static PyObject *dot(PyObject *self, PyObject *length) {
    volatile double total = 0;
    for (long i = PyLong_AsLong(length); i > 0; i--) total += 1.0 / i;
    return PyFloat_FromDouble(total);
}

static PyMethodDef methods[] = {{"dot", dot, METH_O, NULL}, {NULL}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "_dot", NULL, -1, methods};
PyMODINIT_FUNC PyInit__dot(void) { return PyModule_Create(&module); }
