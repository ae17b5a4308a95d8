name: library
runtime: python
