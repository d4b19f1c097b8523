# Put POSTGRES_PASSWORD (letters and digits) and any other settings into .env, then: docker compose up
services:
  unbroken:
    build: .
    command: [unbroken, serve, --host, 0.0.0.0, --workers, "2"]
    init: true
    env_file: .env
    environment:
      DATABASE_URL: postgres://unbroken:${POSTGRES_PASSWORD:?Set it in .env}@postgres/unbroken
      REDIS_URL: redis://redis
      UNBROKEN_DATA_DIR: /data
    ports: ["127.0.0.1:8000:8000"]
    extra_hosts: ["host.docker.internal:host-gateway"] # for a model that runs on this machine
    volumes: ["data:/data", "./app:/app:ro"] # ./app holds your own assistants and tools
    stop_grace_period: 40s # DRAIN_SECONDS, and time to hand over
    restart: unless-stopped
    depends_on:
      postgres: { condition: service_healthy }
      redis: { condition: service_started }

  postgres:
    image: postgres:17
    command: [postgres, -c, max_connections=200] # for two workers in a burst
    environment:
      POSTGRES_USER: unbroken
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, unbroken]
      interval: 2s
      retries: 30
    restart: unless-stopped

  redis:
    image: redis:7-alpine
    command: [redis-server, --save, ""] # it carries only hints
    restart: unless-stopped

volumes:
  data:
  postgres:
