kiln_python_test(package)
