kiln_python_test(service)
