/*
 * A program that embeds CPython. With "run SCRIPT SHAPE" it is only a front end for the library.
 * With "host" it calls a Python function, which calls back into it, and it calls Python again.
 */
#include <Python.h>

static const char script[] = "def on_request(host):\n"
			     "    host(on_item)\n"
			     "def on_item():\n"
			     "    for number in range(100000):\n"
			     "        pass\n";

/* Each of the two checks the result, so that its call is no tail call. */
static PyObject *each_item(PyObject *self, PyObject *callback)
{
	PyObject *result = PyObject_CallFunctionObjArgs(callback, NULL);

	if (!result)
		abort();
	return result;
}

__attribute__((noinline)) static void serve(PyObject *handler, PyObject *host)
{
	PyObject *result = PyObject_CallFunctionObjArgs(handler, host, NULL);

	if (!result)
		abort();
	Py_DECREF(result);
}

int main(int argc, char **argv)
{
	static PyMethodDef method = { "each_item", each_item, METH_O, NULL };
	PyObject *handler, *host;

	if (argc > 1 && strcmp(argv[1], "run") == 0)
		return Py_BytesMain(argc - 1, argv + 1);
	Py_Initialize();
	PyRun_SimpleString(script);
	handler = PyObject_GetAttrString(PyImport_AddModule("__main__"), "on_request");
	host = PyCFunction_New(&method, NULL);
	for (;;)
		serve(handler, host);
}
