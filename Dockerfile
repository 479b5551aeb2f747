# The release of Debian fixes PostgreSQL's major version, which the embedded database is tied to.
FROM python:3.13-slim-trixie

RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        bubblewrap ca-certificates git git-lfs gnupg nodejs npm openssh-client postgresql \
        postgresql-17-pgvector tini \
    && rm -rf /var/lib/apt/lists/*

COPY requirements.txt /source/
RUN pip install --no-cache-dir --requirement /source/requirements.txt
COPY . /source/
RUN pip install --no-cache-dir --no-deps /source

RUN useradd --create-home --home-dir /data factoryops
USER factoryops
WORKDIR /data
ENV FACTORYOPS_HOME=/data/home
VOLUME /data
EXPOSE 8000

HEALTHCHECK --start-period=2m CMD ["python", "-c", "import httpx; httpx.get('http://127.0.0.1:8000/healthz', trust_env=False).raise_for_status()"]
ENTRYPOINT ["tini", "--", "factoryops"]
CMD ["up", "--host=0.0.0.0", "--logs"]
