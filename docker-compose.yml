# The local stack in containers: docker compose up --build
# It is for one developer's machine. The secrets below are public, and every port is on loopback.
name: duecourse

x-settings: &settings
  DUECOURSE_DATABASE_URL: postgresql://duecourse:local-only@postgres:5432/scheduler_db
  DUECOURSE_KAFKA_BOOTSTRAP_SERVERS: kafka:19092
  DUECOURSE_COMMANDS_TOPIC: schedule-commands
  DUECOURSE_SECRET_KEYS: local-only-key-that-protects-nothing
  DUECOURSE_TOKEN: local-only-operator-token
  DUECOURSE_URL: http://api:8080
  # The demo's receiver alone, so that no target can reach the other containers.
  DUECOURSE_EGRESS_ALLOW: 172.29.117.200/32

x-duecourse: &duecourse
  build: .
  init: true
  environment: *settings

x-role: &role
  <<: *duecourse
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on:
    setup:
      condition: service_completed_successfully
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - from urllib.request import *; build_opener(ProxyHandler({})).open('http://127.0.0.1:8080/readyz', timeout=4)
    interval: 5s
    timeout: 5s
    retries: 3
    start_period: 60s

services:
  postgres:
    image: postgres:18
    command: [postgres, -c, max_connections=300, -c, shared_buffers=512MB, -c, max_wal_size=4GB]
    restart: unless-stopped
    shm_size: 256mb
    environment:
      POSTGRES_USER: duecourse
      POSTGRES_PASSWORD: local-only
      POSTGRES_DB: scheduler_db
    ports:
      - 127.0.0.1:5432:5432
    volumes:
      - postgres:/var/lib/postgresql
    healthcheck:
      # Over TCP, because the image's first, temporary server listens on its socket only.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=duecourse]
      interval: 2s
      timeout: 5s
      retries: 30

  # Postgres applies POSTGRES_DB only to a new volume. In an older one, the database is called duecourse.
  rename-database:
    image: postgres:18
    environment:
      PGHOST: postgres
      PGUSER: duecourse
      PGPASSWORD: local-only
      PGDATABASE: postgres
    command:
      - psql
      - --no-psqlrc
      - --command
      - >-
        DO 'BEGIN
          IF NOT EXISTS (SELECT FROM pg_database WHERE datname = ''scheduler_db'') THEN
            ALTER DATABASE duecourse RENAME TO scheduler_db;
          END IF;
        END'
    depends_on:
      postgres:
        condition: service_healthy

  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    environment:
      KAFKA_HEAP_OPTS: -Xms256m -Xmx512m
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_LISTENERS: HOST://:9092,CONTAINERS://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,CONTAINERS://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTAINERS:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    ports:
      - 127.0.0.1:9092:9092
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 10s
      timeout: 20s
      retries: 12

  setup:
    <<: *duecourse
    command: [sh, -c, duecourse migrate && duecourse topics apply --with-platform-events]
    depends_on:
      rename-database:
        condition: service_completed_successfully
      kafka:
        condition: service_healthy

  api:
    <<: *role
    command: [duecourse, serve, --roles, api, --host, 0.0.0.0, --port, "8080"]
    ports:
      - 127.0.0.1:8080:8080

  worker:
    <<: *role
    command: [duecourse, serve, --roles, worker, --host, 0.0.0.0, --port, "8080"]

  relay:
    <<: *role
    command: [duecourse, serve, --roles, relay, --host, 0.0.0.0, --port, "8080"]

  streams:
    <<: *role
    command: [duecourse, serve, --roles, streams, --host, 0.0.0.0, --port, "8080"]

  commands:
    <<: *role
    command: [duecourse, serve, --roles, commands, --host, 0.0.0.0, --port, "8080"]

  demo:
    <<: *duecourse
    command: [duecourse, demo, --host, 0.0.0.0, --port, "8099", --endpoint, "http://demo:8099/"]
    restart: on-failure:3
    depends_on:
      api:
        condition: service_healthy
    networks:
      default:
        ipv4_address: 172.29.117.200

networks:
  default:
    ipam:
      config:
        - subnet: 172.29.117.0/24
          ip_range: 172.29.117.0/25

volumes:
  postgres:
  kafka:
