# PostgreSQL, a server and two workers. docs/operations.md has the steps.
name: scorewright

x-node: &node
  build: .
  init: true
  restart: unless-stopped
  # Requests get 10 seconds to finish, model calls 15 and webhooks 2.
  stop_grace_period: 40s
  env_file: .env
  environment:
    SCOREWRIGHT_DATABASE_URL: postgresql://scorewright@postgres/scorewright
    SCOREWRIGHT_SECRET_KEY: ${SCOREWRIGHT_SECRET_KEY:?Put one in .env. To make one, run openssl rand -hex 32}
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?Put one in .env. To make one, run openssl rand -hex 32}
  depends_on:
    postgres:
      condition: service_healthy

services:
  server:
    <<: *node
    ports:
      - 127.0.0.1:1984:1984

  worker:
    <<: *node
    command: worker
    scale: 2

  postgres:
    image: postgres:15
    restart: unless-stopped
    command: -c max_connections=200 -c shared_buffers=512MB
    shm_size: 512mb
    environment:
      POSTGRES_USER: scorewright
      POSTGRES_PASSWORD: *password
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # By address, since the server that sets up a new volume answers on the socket alone.
      test: pg_isready --host 127.0.0.1 --username scorewright
      interval: 2s
      retries: 30

volumes:
  postgres:
