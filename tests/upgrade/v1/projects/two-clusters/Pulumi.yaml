name: storefront
description: A shop's own resources, and a Keelson cluster in each of two regions
runtime: python
