from setuptools import Extension, setup

setup(name="dot", py_modules=[], ext_modules=[Extension("_dot", ["dot.c"])])
