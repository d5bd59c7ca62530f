kiln_python_test(examples)
