# PostgreSQL, the service, a Ray cluster and Prometheus on one machine. See docs/deploying.md.
name: rondel

x-rondel: &rondel
  image: rondel
  pull_policy: never
  init: true
  restart: unless-stopped
x-database: &database
  PGPASSWORD: ${POSTGRES_PASSWORD:?put it in deploy/.env}
x-ray: &ray
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?put it in deploy/.env}

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: rondel
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put it in deploy/.env}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      # Over TCP, since the server that initialises the data listens on its socket only.
      test: pg_isready --host 127.0.0.1 --username rondel
      interval: 2s
      retries: 30

  # Makes the service's credentials, and gives Prometheus the certificate and a token that can only read.
  setup:
    <<: *rondel
    build: {context: .., dockerfile: deploy/Dockerfile}
    restart: "no"
    command:
      - sh
      - -ec
      - |
        rondel credentials credentials service localhost 127.0.0.1
        cp credentials/cert.pem scrape/
        test -s scrape/token ||
          rondel labelers add postgresql://rondel@postgres/rondel prometheus --role viewer >scrape/token
    environment: *database
    volumes: [credentials:/home/rondel/credentials, scrape:/home/rondel/scrape]
    depends_on:
      postgres: {condition: service_healthy}

  service:
    <<: *rondel
    command: >-
      rondel serve --db postgresql://rondel@postgres/rondel --credentials credentials
      --host 0.0.0.0 --name service --http-port 8470 --grpc-port 8471
    environment: *database
    volumes: [credentials:/home/rondel/credentials:ro]
    ports: ["${SERVICE_ADDRESS:-127.0.0.1}:8470:8470", "${SERVICE_ADDRESS:-127.0.0.1}:8471:8471"]
    healthcheck:
      test: wget --quiet --output-document=- --ca-certificate=credentials/cert.pem https://localhost:8470/readyz
      interval: 10s
    depends_on:
      setup: {condition: service_completed_successfully}

  # Coordinators run here. It has no CPUs for workers.
  head:
    <<: *rondel
    command:
      - sh
      - -c
      - >-
        exec ray start --block --head --port=6379 --dashboard-host=0.0.0.0 --node-ip-address="$$(hostname -i)"
        --num-cpus=0 --object-store-memory=100000000
    environment:
      <<: [*database, *ray]
    shm_size: 256m
    volumes: [runs:/home/rondel/runs]
    ports: ["127.0.0.1:8265:8265"]
    healthcheck:
      test: wget --quiet --output-document=- http://127.0.0.1:8265/api/gcs_healthz
      interval: 5s
      retries: 24
    depends_on:
      setup: {condition: service_completed_successfully}

  worker:
    <<: *rondel
    command:
      - sh
      - -c
      - >-
        exec ray start --block --address=head:6379 --node-ip-address="$$(hostname -i)"
        --num-cpus=${WORKER_CPUS:-2} --object-store-memory=100000000
    environment: *ray
    shm_size: 256m
    scale: 2
    depends_on:
      head: {condition: service_healthy}

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes:
      - ./prometheus-compose.yml:/etc/prometheus/prometheus.yml:ro
      - ./alerts.yml:/etc/prometheus/alerts.yml:ro
      - scrape:/etc/prometheus/scrape:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    depends_on:
      setup: {condition: service_completed_successfully}

volumes:
  credentials:
  postgres:
  prometheus:
  runs:
  scrape:
