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
