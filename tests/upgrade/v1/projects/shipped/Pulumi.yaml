name: keelson
description: A self-managed Kubernetes cluster on AWS
runtime:
  name: python
  options:
    virtualenv: .venv
stackConfigDir: stacks
