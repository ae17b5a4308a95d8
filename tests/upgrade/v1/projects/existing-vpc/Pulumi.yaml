name: existing-vpc
runtime: python
