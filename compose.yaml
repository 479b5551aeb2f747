services:
  factoryops:
    build: .
    restart: unless-stopped
    # For a TLS proxy on the same host.
    ports:
      - "127.0.0.1:8000:8000"
    environment:
      FACTORYOPS_ALLOWED_HOSTS: ${FACTORYOPS_ALLOWED_HOSTS:-}
      FACTORYOPS_BEHIND_PROXY: ${FACTORYOPS_BEHIND_PROXY:-0}
      FACTORYOPS_DRAIN_SECONDS: "60"
      FACTORYOPS_OIDC_ISSUER: ${FACTORYOPS_OIDC_ISSUER:-}
      FACTORYOPS_OIDC_CLIENT_ID: ${FACTORYOPS_OIDC_CLIENT_ID:-}
      FACTORYOPS_OIDC_CLIENT_SECRET: ${FACTORYOPS_OIDC_CLIENT_SECRET:-}
      FACTORYOPS_OIDC_ROLES: ${FACTORYOPS_OIDC_ROLES:-}
      FACTORYOPS_OIDC_GROUPS_CLAIM: ${FACTORYOPS_OIDC_GROUPS_CLAIM:-}
      FACTORYOPS_OIDC_NAME_CLAIM: ${FACTORYOPS_OIDC_NAME_CLAIM:-}
      FACTORYOPS_OIDC_SCOPES: ${FACTORYOPS_OIDC_SCOPES:-}
    stop_grace_period: 90s
    shm_size: 256m
    # bubblewrap makes namespaces and mounts /proc, which Docker forbids by default.
    security_opt:
      - seccomp=unconfined
      - apparmor=unconfined
      - systempaths=unconfined
    volumes:
      - data:/data

volumes:
  data:
