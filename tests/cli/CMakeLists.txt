kiln_python_test(cli)
