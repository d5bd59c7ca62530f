kiln_python_test(docs LOADS_KILN)
