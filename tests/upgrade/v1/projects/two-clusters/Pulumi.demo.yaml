config:
  aws:region: eu-west-1
  storefront:standbyRegion: eu-central-1
