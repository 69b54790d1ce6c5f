from setuptools import Extension, setup

setup(name="fast", py_modules=[], ext_modules=[Extension("fast", ["src/fast.c"])])
