"""The TLS 1.2 suites that API servers and kubelets offer: forward-secret and authenticated ones only."""

STRONG_CIPHERS = [
    f"TLS_ECDHE_{key}_WITH_{cipher}"
    for cipher in ("AES_128_GCM_SHA256", "AES_256_GCM_SHA384")
    for key in ("ECDSA", "RSA")
]
