kiln_python_test(docs)
