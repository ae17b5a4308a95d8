config:
  aws:region: eu-west-1
