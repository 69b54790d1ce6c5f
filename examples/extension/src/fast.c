// A Python extension that leaks. Try: valgrind-lsp run src/fast.c -- python -m unittest
#include <Python.h>
#include <ctype.h>
#include <string.h>

static PyObject *shout(PyObject *module, PyObject *argument) {
    const char *text = PyUnicode_AsUTF8(argument);
    if (!text)
        return NULL;
    char *copy = strdup(text);
    for (char *letter = copy; *letter; letter++)
        *letter = toupper((unsigned char)*letter);
    return PyUnicode_FromString(copy);
}

static PyMethodDef methods[] = {{"shout", shout, METH_O, "The text in capitals."}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "fast", NULL, -1, methods};

PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&definition); }
