name: by-hand
runtime: python
