kiln_python_test(structure)
